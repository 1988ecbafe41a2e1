"""The graphs of the fixtures, in ONNX's text form. `w_4x3` is a seeded weight of that shape."""

GRAPHS = {
    "classifier": """(float[1,3,16,16] image) => (float[1,5] scores) {
        a = Conv<strides=[2,2], pads=[1,1,1,1], kernel_shape=[3,3]>(image, w_8x3x3x3, w_8)
        b = Relu(a)
        c = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(b)
        d = Conv<group=8, pads=[1,1,1,1], kernel_shape=[3,3]>(c, w_8x1x3x3)
        e = Clip(d, zero, six)
        f = Conv<kernel_shape=[1,1]>(e, w_8x8x1x1, v_8)
        g = Add(f, c)
        h = Relu(g)
        i = GlobalAveragePool(h)
        j = Conv<kernel_shape=[1,1]>(i, v_8x8x1x1)
        k = Sigmoid(j)
        l = Mul(h, k)
        m = ReduceMean<axes=[2,3]>(l)
        n = Flatten(m)
        o = Gemm<transB=1>(n, w_5x8, w_5)
        scores = Softmax<axis=1>(o) }""",
    "windows": """(float[2,4,9,10] x) => (float a, float b, float c, float d, float e, float f,
                                           float g, float h, float i, float j, float k) {
        a = Conv<group=2, dilations=[2,1], pads=[0,1,2,0], strides=[1,2], kernel_shape=[2,3]>(
            x, w_4x2x2x3)
        b = Conv<auto_pad="SAME_UPPER", strides=[2,2], kernel_shape=[3,3]>(x, w_2x4x3x3)
        c = ConvTranspose<strides=[2,2], pads=[1,1,1,1], output_padding=[1,1], kernel_shape=[3,3]>(
            b, w_2x3x3x3, w_3)
        d = ConvTranspose<group=2, strides=[2,1], kernel_shape=[2,2]>(b, w_2x1x2x2)
        e = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(x)
        f = MaxPool<kernel_shape=[2,3], strides=[2,2], ceil_mode=1>(x)
        g = AveragePool<kernel_shape=[2,3], strides=[2,2], ceil_mode=1>(x)
        h = AveragePool<kernel_shape=[3,3], strides=[3,3], auto_pad="SAME_UPPER">(x)
        i = GlobalMaxPool(x)
        j = ConvTranspose<dilations=[2,1], kernel_shape=[2,2]>(a, w_4x3x2x2)
        k = Conv<auto_pad="VALID", strides=[3,3], kernel_shape=[2,2]>(x, w_1x4x2x2) }""",
    "images": """(float[1,4,4,6] x) => (float a, float b, float c, float d, float e, float f,
                                        float g, float h, float i, float j, float k, float l) {
        y = Conv<kernel_shape=[1,1]>(x, w_4x4x1x1)
        twice = Constant<value=float[4] {1,1,2,2}>()
        size = Constant<value=int64[4] {1,4,5,7}>()
        a = Resize<mode="nearest", coordinate_transformation_mode="asymmetric",
                   nearest_mode="floor">(y, , twice)
        b = Resize<mode="linear", coordinate_transformation_mode="half_pixel">(y, , , size)
        c = Resize<mode="linear", coordinate_transformation_mode="align_corners">(y, , twice)
        border = Constant<value=int64[8] {0,0,1,2,0,0,2,1}>()
        d = Pad<mode="reflect">(y, border)
        margin = Constant<value=int64[8] {0,0,0,1,0,0,3,0}>()
        e = Pad(y, margin, six)
        f = InstanceNormalization<epsilon=0.01>(y, w_4, v_4)
        positive = Constant<value=float[4] {1,2,0.5,3}>()
        g = BatchNormalization(x, w_4, v_4, u_4, positive)
        h = PRelu(y, w_4x1x1)
        i = DepthToSpace<blocksize=2>(y)
        j = SpaceToDepth<blocksize=2>(y)
        first, second = Split<axis=1>(y)
        scaled = Mul(first, w_1x2x1x1)
        joined = Concat<axis=1>(second, scaled, x)
        k = Conv<kernel_shape=[1,1]>(joined, w_2x8x1x1)
        l = Softmax<axis=1>(y) }""",
    "encoder": """(int32[1,6] ids, float[1,6] mask) => (float[1,6,8] states, float[1,8] pooled) {
        rows = Gather(w_20x8, ids)
        x = Add(rows, w_1x6x8)
        mean = ReduceMean<axes=[-1]>(x)
        centred = Sub(x, mean)
        two = Constant<value=float {2}>()
        squares = Pow(centred, two)
        variance = ReduceMean<axes=[-1]>(squares)
        epsilon = Constant<value=float {0.001}>()
        padded = Add(variance, epsilon)
        deviation = Sqrt(padded)
        unit = Div(centred, deviation)
        scaled = Mul(unit, w_8)
        normal = Add(scaled, v_8)
        product = MatMul(normal, w_8x8)
        biased = Add(product, u_8)
        heads = Constant<value=int64[4] {0,6,2,-1}>()
        split = Reshape(biased, heads)
        query = Transpose<perm=[0,2,1,3]>(split)
        key = Transpose<perm=[0,2,3,1]>(split)
        scores = MatMul(query, key)
        axes = Constant<value=int64[2] {1,2}>()
        bias = Unsqueeze(mask, axes)
        masked = Add(scores, bias)
        shares = Softmax<axis=-1>(masked)
        mixed = MatMul(shares, query)
        back = Transpose<perm=[0,2,1,3]>(mixed)
        shape = Shape(x)
        merged = Reshape(back, shape)
        root = Constant<value=float {1.4142135}>()
        narrow = Div(merged, root)
        error = Erf(narrow)
        one = Constant<value=float {1}>()
        shifted = Add(error, one)
        gated = Mul(merged, shifted)
        half = Constant<value=float {0.5}>()
        states = Mul(gated, half)
        first = Constant<value=int64 {0}>()
        token = Gather<axis=1>(states, first)
        dense = Gemm<transB=1>(token, v_8x8, t_8)
        pooled = Tanh(dense) }""",
    "open_sizes": """(float[batch,3,height,width] image) => (float rows) {
        a = Conv<strides=[2,2], pads=[1,1,1,1], kernel_shape=[3,3]>(image, w_4x3x3x3, w_4)
        twice = Constant<value=float[4] {1,1,2,2}>()
        b = Resize<mode="nearest", coordinate_transformation_mode="asymmetric",
                   nearest_mode="floor">(a, , twice)
        shape = Shape(b)
        first = Constant<value=int64[1] {0}>()
        count = Gather(shape, first)
        rest = Constant<value=int64[2] {4,-1}>()
        target = Concat<axis=0>(count, rest)
        rows = Reshape(b, target) }""",
    "layers": """(float[1,8,4,4] x) => (float[1,24] y) {
        a = Conv<pads=[1,1,1,1], kernel_shape=[3,3]>(x, w_8x8x3x3, w_8)
        b = Relu(a)
        c = ConvTranspose<kernel_shape=[1,1]>(b, w_8x2x1x1, w_2)
        d = Flatten(c)
        e = Gemm<transB=1>(d, w_16x32, w_16)
        f = Tanh(e)
        y = MatMul(f, w_16x24) }""",
    "tables": """(int32[30] ids) => (float a, float b, float c) {
        a = Gather(w_20x24, ids)
        b = Gather(sparse_20x128, ids)
        c = Gather(coarse_20x64, ids) }""",
    "unfused": """(float[1,3,4,4] x) => (float y) {
        a = Conv<kernel_shape=[1,1]>(x, w_4x3x1x1)
        positive = Constant<value=float[4] {1,2,0.5,3}>()
        b = BatchNormalization<epsilon=0.1>(a, w_4, v_4, u_4, positive)
        c = Relu(b)
        d = Flatten(c)
        y = Gemm<transB=1>(d, w_3x64, w_3) }""",
    "instance_norm": """(float[1,3,4,4] x) => (float y) {
        a = Conv<kernel_shape=[1,1]>(x, w_4x3x1x1)
        b = InstanceNormalization<epsilon=0.01>(a, w_4, v_4)
        c = Relu(b)
        y = Conv<kernel_shape=[1,1]>(c, w_2x4x1x1) }""",
    "counting": """(int32[3] x) => (float steps, float filled) {
        first = Constant<value=int64 {0}>()
        stride = Constant<value=int64 {2}>()
        shape = Shape(x)
        count = Gather(shape, first)
        steps = Range(first, count, stride)
        filled = ConstantOfShape<value=float[1] {1.5}>(shape) }""",
    # The runtime only estimates Rsqrt where it has a whole SIMD vector.
    "other_formats": """(float[2,1,4] x, float[4] z, float[3] few) => (
            float as_BiasAdd, float as_ExpandDims, float as_FullConnection,
            float as_GreaterEqual, float as_LessEqual, float as_NotEqual, float as_RealDiv,
            float as_Rsqrt, float as_Square, float as_Stack, float as_HardSwish) {
        one = Constant<value=int64[1] {1}>()
        positive = Exp(x)
        larger = Max(x, z)
        as_BiasAdd = Add(x, z)
        as_ExpandDims = Squeeze(x, one)
        as_FullConnection = MatMul(x, w_4x4)
        as_GreaterEqual = Greater(x, larger)
        as_LessEqual = Less(larger, z)
        as_NotEqual = Equal(x, larger)
        as_RealDiv = Div(x, z)
        scalars = Exp(few)
        as_Rsqrt = Sqrt(scalars)
        as_Square = Abs(x)
        as_Stack = Concat<axis=1>(x, positive)
        as_HardSwish = HardSigmoid(x) }""",
    "refused": """(float[1,2,4,4] x) => (float a, float b, float c) {
        a = LRN<size=3>(x)
        b = NonZero(x)
        twice = Constant<value=float[4] {1,1,2,2}>()
        c = Resize<mode="cubic">(x, , twice) }""",
}


def one_output_each(inputs, lines, before=""):
    outputs = ", ".join(f"float y{i}" for i in range(len(lines)))
    nodes = "\n".join(f"y{i} = {line}" for i, line in enumerate(lines))
    return f"({inputs}) => ({outputs}) {{ {before}\n{nodes} }}"


GRAPHS["elementwise"] = one_output_each(
    "float[2,6] x, float[6] z",
    [
        *(f"{name}(x)" for name in ["Abs", "Neg", "Ceil", "Floor", "Round", "Sin", "Exp"]),
        *(f"{name}(x)" for name in ["Erf", "Softplus", "HardSigmoid", "LogSoftmax"]),
        *(f"{name}(positive)" for name in ["Sqrt", "Log", "Reciprocal"]),
        *(f"{name}(x, z)" for name in ["Sub", "Div", "Min", "Max", "Less", "Greater", "Equal"]),
        "Mod<fmod=1>(x, z)",
        *(f"{name}(less, more)" for name in ["And", "Or"]),
        "Cos(gate)",  # the runtime's is inexact for large angles
        "LeakyRelu<alpha=0.3>(x)",
        "Elu<alpha=0.7>(x)",
        "Clip(x, low, six)",
        "Pow(positive, low)",
        "Not(less)",
        "Where(less, x, positive)",
        "Cast<to=6>(x)",
        "Sum(x, positive)",
        "Mul(x, gate)",
        "Mul(x, hard_gate)",
    ],
    """positive = Exp(x)  less = Less(x, zero)  more = Greater(x, low)  gate = Sigmoid(x)
    hard_gate = HardSigmoid<alpha=0.16666667>(x)""",
).replace("{ ", "{ low = Constant<value=float {-0.5}>() ", 1)

GRAPHS["shapes"] = one_output_each(
    "float[2,3,4] x",
    [
        *(f"Reduce{name}<axes=[0,2], keepdims=0>(x)" for name in ["Max", "Min", "Prod", "Mean"]),
        "ReduceSum(x, one)",
        "ReduceSumSquare<axes=[1]>(copy)",  # the runtime squares these two in place
        "ReduceL2<axes=[2]>(magnitude)",
        "ArgMax<axis=1>(x)",
        "ArgMax<axis=2, keepdims=0>(x)",
        "Slice(x, starts, ends, axes, steps)",
        "Tile(x, repeats)",
        "Expand(part, wide)",
        "Squeeze(part, one)",
        "Flatten<axis=1>(x)",
        "Gather<axis=2>(x, picks)",
        "CumSum(x, axis)",
        "Neg(rest)",
        "Neg(best)",
        "Neg(places)",
    ],
    """one = Constant<value=int64[1] {1}>()  two = Constant<value=int64[1] {2}>()
    starts = Constant<value=int64[2] {1,-1}>()  ends = Constant<value=int64[2] {99,0}>()
    axes = Constant<value=int64[2] {1,2}>()  steps = Constant<value=int64[2] {1,-2}>()
    repeats = Constant<value=int64[3] {1,2,1}>()  wide = Constant<value=int64[3] {1,5,4}>()
    picks = Constant<value=int64[2] {3,1}>()  axis = Constant<value=int32[1] {1}>()
    copy = Neg(x)  magnitude = Abs(x)
    part, rest = Split<axis=1>(x, axes)
    best, places = TopK<axis=2>(x, two)""",
)
