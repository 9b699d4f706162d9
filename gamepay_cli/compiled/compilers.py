"""numba's compiler, less the work whose result no kernel uses."""

from types import SimpleNamespace
from typing import Any

from numba.core import codegen, compiler, config

from gamepay_cli.compiled.ahead import start_ahead
from gamepay_cli.progress import step


class _KernelLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Does not optimise the wrapper that unpacks Python's arguments, which is as long as a loop."""

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if module.name == "wrapper" and function.name.startswith("_ZN7cpython"):
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        """numba would also set up and run its passes for each function that is only declared."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration and module.name != "wrapper":
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)


class _PartLibrary(_KernelLibrary):
    """A part is optimised and turned into machine code inside its callers, and not by itself."""

    # numba would write an address into the part's machine code.
    codegen = SimpleNamespace(set_env=lambda *_: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, _name: str) -> int:
        self._ensure_finalized()
        return 0


class KernelCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _KernelLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        if config.NUMBA_NUM_THREADS > 1:
            start_ahead()
        with step("Compiling, on first use only"):
            return super().compile_extra(function)


class PartCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _PartLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
