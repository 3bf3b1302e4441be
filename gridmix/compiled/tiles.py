"""A Numba type for a short run of floats held in vector registers.

The compiler vectorises a simple loop unaided, but it will not keep a block of outputs in registers across
an inner loop, and that is where a convolution's speed comes from. A tile is such a block. It takes
`+ - * /`, `<`, `>` and `abs`, mixed freely with numbers. LLVM splits it over the registers that the
processor has, so one loop serves AVX-512, AVX2 and NEON. Indices are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, extending, types
from numba.core import cgutils, codegen
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

Tile = Any  # only compiled code ever holds one

# Floats per register of the processor that Numba compiles for, which NUMBA_CPU_NAME can make another than
# this one. The cache is keyed by the same features, so cached code and its callers agree on the width.
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 8 if "+avx512f" in _FEATURES else 4

_FLOAT, _BIT, _INT32, _INT64 = ir.DoubleType(), ir.IntType(1), ir.IntType(32), ir.IntType(64)
_FUSE = ("contract",)


class _TileType(types.Type):  # type: ignore[misc]
    def __init__(self, width: int, *, mask: bool = False) -> None:
        self.width = width
        self.vector = ir.VectorType(_BIT if mask else _FLOAT, width)
        super().__init__(f"{'Mask' if mask else 'Tile'}{width}")


@register_model(_TileType)
class _TileModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _TileType) -> None:
        super().__init__(manager, kind, kind.vector)


def intrinsic(definition: Callable[..., Any]) -> Any:
    """A function of compiled code that emits its own instructions, and sees a constant width as such."""
    return extending.intrinsic(prefer_literal=True)(definition)


def _spread(context: Any, builder: Any, value: Any, kind: Any, width: int) -> Any:
    """A tile as it is, or a number in every lane."""
    if isinstance(kind, _TileType):
        return value
    empty = ir.Constant(ir.VectorType(_FLOAT, width), None)
    first = builder.insert_element(empty, context.cast(builder, value, kind, types.float64), _INT32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT32, width), None))


def _call(builder: Any, name: str, returns: Any, *arguments: Any, flags: tuple[str, ...] = ()) -> Any:
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}")
    return builder.call(function, arguments, fastmath=flags)


def _width(kinds: Any) -> int:
    return max((kind.width for kind in kinds if isinstance(kind, _TileType)), default=0)


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        width = _width(signature.args)
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, value, kind, width) for value, kind in pairs))

    return generate


def _define(function: Any, emit: Callable[..., Any], *, arity: int = 2, mask: bool = False) -> None:
    """Teach Numba a Python operator on tiles."""

    class Template(AbstractTemplate):  # type: ignore[misc]
        def generic(self, kinds: Any, _keywords: Any) -> Any:
            return _TileType(_width(kinds), mask=mask)(*kinds) if _width(kinds) else None

    infer_global(function)(Template)
    mixed = [(_TileType, _TileType), (_TileType, types.Number), (types.Number, _TileType)]
    for kinds in mixed if arity == 2 else [(_TileType,)]:
        lower_builtin(function, *kinds)(_lanewise(emit))


def _unary(name: str) -> Callable[..., Any]:
    return lambda builder, x: _call(builder, f"{name}.v{x.type.count}f64", x.type, x)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _function in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        _define(_function, lambda builder, x, y, op=_instruction: getattr(builder, op)(x, y, flags=_FUSE))
_define(operator.lt, lambda builder, x, y: builder.fcmp_ordered("<", x, y), mask=True)
_define(operator.gt, lambda builder, x, y: builder.fcmp_ordered(">", x, y), mask=True)
_define(abs, _unary("fabs"), arity=1)


def _choice(comparison: str) -> Any:
    """`min` or `max` of two signed integers. Numba compiles its own afresh, which a first run notices."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        x, y = (context.cast(builder, value, kind, types.int64) for value, kind in pairs)
        return builder.select(builder.icmp_signed(comparison, x, y), x, y)

    def typed(_typing: Any, x: Any, y: Any) -> Any:
        is_signed = all(isinstance(kind, types.Integer) and kind.signed for kind in (x, y))
        return (types.int64(x, y), generate) if is_signed else None

    return extending.intrinsic(typed)


lesser, greater = _choice("<"), _choice(">")


@intrinsic
def filled(_typing: Any, value: Any, width: Any) -> Any:
    """A tile of `width` lanes (a compile-time constant), each holding `value`."""
    size = width.literal_value
    return _TileType(size)(value, width), lambda c, b, _, values: _spread(c, b, values[0], value, size)


@intrinsic
def counting(_typing: Any, width: Any) -> Any:
    """The tile 0, 1, 2, …"""
    kind = _TileType(width.literal_value)
    return kind(width), lambda *_: ir.Constant(kind.vector, [float(lane) for lane in range(kind.width)])


@intrinsic
def where(_typing: Any, mask: Any, yes: Any, no: Any) -> Any:
    return _TileType(mask.width)(mask, yes, no), _lanewise(lambda builder, *values: builder.select(*values))


@intrinsic
def floor(_typing: Any, tile: Any) -> Any:
    return tile(tile), _lanewise(_unary("floor"))


@intrinsic
def swapped(_typing: Any, tile: Any, bit: Any) -> Any:
    """Lane k takes the value of lane k ^ bit, for a power of two below the width."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        done = builder.append_basic_block()
        switch, results = builder.switch(values[1], done), [(values[0], builder.block)]
        for power in range(tile.width.bit_length() - 1):
            builder.position_at_end(case := builder.append_basic_block())
            switch.add_case(values[1].type(1 << power), case)
            lanes = ir.Constant(
                ir.VectorType(_INT32, tile.width), [k ^ 1 << power for k in range(tile.width)]
            )
            results.append((builder.shuffle_vector(values[0], values[0], lanes), case))
            builder.branch(done)
        builder.position_at_end(done)
        result = builder.phi(tile.vector)
        for value, block in results:
            result.add_incoming(value, block)
        return result

    return tile(tile, bit), generate


@intrinsic
def power_of_two(_typing: Any, exponents: Any) -> Any:
    """2ⁿ for whole n from −1023 (which gives 0) to 1024 (which gives infinity)."""

    def emit(builder: Any, n: Any) -> Any:
        whole = ir.VectorType(_INT64, n.type.count)
        # Adding 2⁵² leaves the biased exponent in the low bits, from where it is shifted into place.
        biased = builder.bitcast(builder.fadd(n, ir.Constant(n.type, 2.0**52 + 1023)), whole)
        return builder.bitcast(builder.shl(biased, ir.Constant(whole, 52)), n.type)

    return exponents(exponents), _lanewise(emit)


@intrinsic
def exponent(_typing: Any, tile: Any) -> Any:
    """⌊log₂ x⌋ for positive x."""

    def emit(builder: Any, x: Any) -> Any:
        whole = ir.VectorType(_INT64, x.type.count)
        biased = builder.lshr(builder.bitcast(x, whole), ir.Constant(whole, 52))
        return builder.fsub(builder.sitofp(biased, x.type), ir.Constant(x.type, 1023.0))

    return tile(tile), _lanewise(emit)


def _reduction(combine: Callable[..., Any]) -> Any:
    """Reduce a tile to one number, by combining its halves repeatedly."""

    def emit(builder: Any, x: Any) -> Any:
        while (half := x.type.count // 2) > 0:
            lanes = [ir.Constant(ir.VectorType(_INT32, half), list(range(k, k + half))) for k in (0, half)]
            x = combine(builder, *(builder.shuffle_vector(x, x, chosen) for chosen in lanes))
        return builder.extract_element(x, _INT32(0))

    return intrinsic(lambda _typing, tile: (types.float64(tile), _lanewise(emit)))


total = _reduction(lambda builder, x, y: builder.fadd(x, y))
largest = _reduction(lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y))
smallest = _reduction(lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y))


def _address(context: Any, builder: Any, signature: Any, values: Any, tile: _TileType) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [index]), tile.vector.as_pointer())


@intrinsic
def load(_typing: Any, array: Any, index: Any, width: Any) -> Any:
    tile = _TileType(width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, tile), align=8, typ=tile.vector)

    return tile(array, index, width), generate


@intrinsic
def prefetch(_typing: Any, array: Any, index: Any) -> Any:
    """Ask for a cache line ahead of its use. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, _TileType(1))
        _call(builder, "prefetch.p0", ir.VoidType(), address, _INT32(0), _INT32(3), _INT32(1))

    return types.none(array, index), generate


@intrinsic
def store(_typing: Any, array: Any, index: Any, tile: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, tile), align=8)

    return types.none(array, index, tile), generate


@intrinsic
def load_where(_typing: Any, array: Any, index: Any, mask: Any, fill: Any) -> Any:
    """Lanes outside `mask` hold `fill`, and their memory is not touched."""
    tile = _TileType(mask.width)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values, tile)
        rest = _spread(context, builder, values[3], fill, tile.width)
        name = f"masked.load.v{tile.width}f64.p0"
        return _call(builder, name, tile.vector, address, _INT32(8), values[2], rest)

    return tile(array, index, mask, fill), generate


@intrinsic
def store_where(_typing: Any, array: Any, index: Any, mask: Any, tile: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, tile)
        bits = ir.IntType(tile.width)
        # A masked store is far slower than a plain one on some AMD processors.
        is_whole = builder.icmp_signed("==", builder.bitcast(values[2], bits), bits(-1))
        with builder.if_else(is_whole, likely=True) as (whole, partial):
            with whole:
                builder.store(values[3], address, align=8)
            with partial:
                name = f"masked.store.v{tile.width}f64.p0"
                _call(builder, name, ir.VoidType(), values[3], address, _INT32(8), values[2])

    return types.none(array, index, mask, tile), generate
