"""Has llvmlite turn LLVM IR into an object file, and load an object file into this process."""

import ctypes
import itertools
from collections.abc import Callable, Iterable
from functools import cache

import llvmlite.binding as llvm

from .cpu import Cpu, this_cpu
from .not_covered import NotCovered

_LIBRARY_NUMBERS = itertools.count()
_C_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_int)
"""It lists no arguments, which makes a call twice as quick: ctypes then passes bytes as pointers and ints as ints."""


def compile_module(text: str, cpu: Cpu) -> bytes:
    machine = target_machine(cpu)
    return bytes(machine.emit_object(optimised(text, machine)))


def optimised(text: str, machine: llvm.TargetMachine) -> llvm.ModuleRef:
    """The loops are already in vectors, so a few passes do. LLVM's whole pipeline would take several times as long."""
    try:
        module = llvm.parse_assembly(text, llvm.create_context())
        module.verify()
    except RuntimeError as error:
        raise NotCovered(f"this policy, whose code LLVM refuses ({str(error).strip()[:200]})") from None
    module.triple = machine.triple
    module.data_layout = str(machine.target_data)
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_sccp_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module


def target_machine(cpu: Cpu) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(cpu.triple)
    return target.create_target_machine(cpu.name, cpu.features, opt=2, reloc="pic", codemodel="small")


class LoadedCode:
    """Its functions are valid for as long as it lives."""

    def __init__(self, object_file: bytes, names: Iterable[str]) -> None:
        builder = llvm.JITLibraryBuilder().add_object_img(object_file).add_current_process()
        for name in names:
            builder.export_symbol(name)
        self._library = builder.link(_linker(), f"policy{next(_LIBRARY_NUMBERS)}")

    def function(self, name: str) -> Callable[..., int]:
        return _C_FUNCTION(self._library[name])


@cache
def _linker() -> llvm.LLJIT:
    """JITLink keeps the code and its constants together, as the small code model needs."""
    return llvm.create_lljit_compiler(target_machine(this_cpu()), use_jit_link=True)
