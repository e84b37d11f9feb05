"""OLD NAMES"""

from .routing import TickRouter

TickPost = TickRouter
