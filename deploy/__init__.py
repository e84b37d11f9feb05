"""Installs a fleet over SSH, says whether it is fit to fly, and gives it orders.

Each command has a module: `flash`, `rollback`, `status`, `start`, `orders` (hold and land), `logs` and `bench`. They
run on the workstation, and call the `installer`, which runs on each vehicle for as long as the command does. To follow
one flash, read `flash.flash`, then `switch.switch_fleet`, then `installer.session.Session`.
"""
