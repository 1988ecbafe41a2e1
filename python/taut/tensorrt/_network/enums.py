"""The enumerations of layers, with the values that TensorRT gives them."""

from .._enums import Choice


class ActivationType(Choice):
    RELU, SIGMOID, TANH, LEAKY_RELU, ELU, SELU, SOFTSIGN, SOFTPLUS, CLIP, HARD_SIGMOID = range(10)
    SCALED_TANH, THRESHOLDED_RELU, GELU_ERF, GELU_TANH = range(10, 14)


class PoolingType(Choice):
    MAX, AVERAGE, MAX_AVERAGE_BLEND = range(3)


class PaddingMode(Choice):
    EXPLICIT_ROUND_DOWN, EXPLICIT_ROUND_UP, SAME_UPPER, SAME_LOWER = range(4)


class ScaleMode(Choice):
    UNIFORM, CHANNEL, ELEMENTWISE = range(3)


class ElementWiseOperation(Choice):
    SUM, PROD, MAX, MIN, SUB, DIV, POW, FLOOR_DIV, AND, OR, XOR, EQUAL, GREATER, LESS = range(14)


class UnaryOperation(Choice):
    EXP, LOG, SQRT, RECIP, ABS, NEG, SIN, COS, TAN, SINH, COSH, ASIN, ACOS, ATAN, ASINH = range(15)
    ACOSH, ATANH, CEIL, FLOOR, ERF, NOT, SIGN, ROUND, ISINF, ISNAN = range(15, 25)


class ReduceOperation(Choice):
    SUM, PROD, MAX, MIN, AVG = range(5)


class TopKOperation(Choice):
    MAX, MIN = range(2)


class GatherMode(Choice):
    DEFAULT, ELEMENT, ND = range(3)


class ScatterMode(Choice):
    ELEMENT, ND = range(2)


class MatrixOperation(Choice):
    NONE, TRANSPOSE, VECTOR = range(3)


class SampleMode(Choice):
    STRICT_BOUNDS, WRAP, CLAMP, FILL, REFLECT = range(5)


class InterpolationMode(Choice):
    NEAREST, LINEAR, CUBIC = range(3)


class ResizeCoordinateTransformation(Choice):
    ALIGN_CORNERS, ASYMMETRIC, HALF_PIXEL = range(3)


class ResizeSelector(Choice):
    FORMULA, UPPER = range(2)


class ResizeRoundMode(Choice):
    HALF_UP, HALF_DOWN, FLOOR, CEIL = range(4)


class FillOperation(Choice):
    LINSPACE, RANDOM_UNIFORM, RANDOM_NORMAL = range(3)


class BoundingBoxFormat(Choice):
    CORNER_PAIRS, CENTER_SIZES = range(2)


class CumulativeOperation(Choice):
    SUM = 0


class TripLimit(Choice):
    COUNT, WHILE = range(2)


class LoopOutput(Choice):
    LAST_VALUE, CONCATENATE, REVERSE = range(3)


class AttentionNormalizationOp(Choice):
    NONE, SOFTMAX = range(2)


class LayerType(Choice):
    CONVOLUTION, CAST, ACTIVATION, POOLING, LRN, SCALE, SOFTMAX, DECONVOLUTION = range(8)
    CONCATENATION, ELEMENTWISE, PLUGIN, UNARY, PADDING, SHUFFLE, REDUCE, TOPK, GATHER = range(8, 17)
    MATRIX_MULTIPLY, RAGGED_SOFTMAX, CONSTANT, IDENTITY, PLUGIN_V2, SLICE, SHAPE = range(17, 24)
    PARAMETRIC_RELU, RESIZE, TRIP_LIMIT, RECURRENCE, ITERATOR, LOOP_OUTPUT, SELECT = range(24, 31)
    FILL, QUANTIZE, DEQUANTIZE, CONDITION, CONDITIONAL_INPUT, CONDITIONAL_OUTPUT = range(31, 37)
    SCATTER, EINSUM, ASSERTION, ONE_HOT, NON_ZERO, GRID_SAMPLE, NMS = range(37, 44)
    REVERSE_SEQUENCE, NORMALIZATION, PLUGIN_V3, SQUEEZE, UNSQUEEZE, CUMULATIVE = range(44, 50)
    DYNAMIC_QUANTIZE = 50
    ATTENTION_INPUT, ATTENTION_OUTPUT = range(51, 53)
