"""Eight numbers that kernels load, multiply and store as one, in the processor's vector registers.

numba does not vectorise a loop over so few columns. Importing this module loads numba.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from linkfit.design.absorbed.tables import LANES

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("linkfit.lanes")


_LANES = _Lanes()
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Point at `table[row, column]`, given those three arguments. The table is in C order."""
    table = context.make_array(signature.args[0])(context, builder, args[0])
    row, column = (context.cast(builder, args[k], signature.args[k], types.intp) for k in (1, 2))
    at = builder.add(builder.mul(row, builder.extract_value(table.shape, 1)), column)
    return builder.bitcast(builder.gep(table.data, [at]), _VECTOR.as_pointer())


def _is_table(kind: Any) -> bool:
    return (kind.dtype, kind.ndim, kind.layout) == (types.float64, 2, "C")


def _load(_: Any, table: Any, row: Any, column: Any) -> Any:
    """Return `table[row, column : column + LANES]`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=8)

    return (_LANES(table, row, column), build) if _is_table(table) else None


def _store(_: Any, table: Any, row: Any, column: Any, lanes: Any) -> Any:
    """Set `table[row, column : column + LANES]`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[3], _address(context, builder, signature, args), align=8)

    return (types.void(table, row, column, lanes), build) if _is_table(table) else None


def _prefetch(_: Any, table: Any, row: Any, column: Any) -> Any:
    """Start to bring `table[row, column]` into the cache, and do not wait for it."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        address = builder.bitcast(_address(context, builder, signature, args), pointer)
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [address, flag(0), flag(3), flag(1)])

    return (types.void(table, row, column), build) if _is_table(table) else None


def _zeros(_: Any) -> Any:
    return _LANES(), lambda *_: ir.Constant(_VECTOR, [0.0] * LANES)


def _plus(_: Any, lanes: Any, scale: Any, other: Any) -> Any:
    """Return `lanes + scale * other`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        scales = ir.Constant(_VECTOR, ir.Undefined)
        for lane in range(LANES):
            scales = builder.insert_element(scales, args[1], ir.IntType(32)(lane))
        return builder.fadd(args[0], builder.fmul(scales, args[2]))

    return _LANES(lanes, types.float64, other), build


load, store, prefetch, zeros, plus = map(intrinsic, (_load, _store, _prefetch, _zeros, _plus))
