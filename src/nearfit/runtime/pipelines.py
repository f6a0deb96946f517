"""Numba's compiler, with all of the processor's features, and less the work that kernels do not need.

Numba optimises every function twice and makes machine code of it, and does it all again in each caller.
Here that happens once, in the kernel that Python calls.
"""

import gc
from typing import Any

from llvmlite.binding import Linkage
from numba.core import codegen, compiler

from nearfit.runtime import features

ADDED_FEATURES = features.missed_by_numba()


class _Library(codegen.JITCodeLibrary):
    def add_ir_module(self, ir_module: Any) -> None:
        """Let LLVM use the features that Numba missed, in these functions alone.

        Numba's own target is shared with other libraries, and is fixed once any of them has used it.
        """
        if ADDED_FEATURES:
            listed = ",".join(features.known_to_numba() + ADDED_FEATURES)
            for function in ir_module.functions:
                if not function.is_declaration:
                    # llvmlite's own `add` refuses any attribute that has a value.
                    function.attributes.update([f'"target-features"="{listed}"'])
        super().add_ir_module(ir_module)


class _KernelLibrary(_Library):
    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _InnerLibrary(_Library):
    def _optimize_final_module(self) -> None:
        """Skip optimising a function that only kernels call.

        Callers get a copy of the code as it is, and the original is marked as needing no machine code.
        """
        self._shared_module = self._final_module.clone()
        for module, linkage in (
            (self._shared_module, Linkage.linkonce_odr),
            (self._final_module, Linkage.available_externally),
        ):
            for function in module.functions:
                if not function.is_declaration and function.linkage != Linkage.internal:
                    function.linkage = linkage


class KernelPipeline(compiler.Compiler):
    library_class: Any = _KernelLibrary

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        was_collecting = gc.isenabled()
        gc.disable()  # the collector would take a seventh of the time, and find little
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


class InnerPipeline(KernelPipeline):
    library_class = _InnerLibrary


# Each raises AttributeError if Numba has changed.
_RELIED_ON = (
    codegen.JITCodeLibrary.add_ir_module,
    codegen.JITCodeLibrary._optimize_final_module,
    codegen.JITCodeLibrary._get_module_for_linking,
    codegen.JITCodeLibrary.enable_object_caching,
    codegen.JITCPUCodegen._module_pass_manager,
    compiler.Compiler.compile_extra,
)
