// The wire's values as Arm NN's types.
#pragma once

#include <armnn/ArmNN.hpp>
#include <armnn/Logging.hpp>
#include <nlohmann/json.hpp>

#include <utility>

using namespace armnn;
using nlohmann::json;

// The answer "unsupported". An armnn::Exception is the answer "reject", and any other exception is "error".
struct Unsupported : std::runtime_error
{
    using runtime_error::runtime_error;
};

// A member that is absent or null is empty.
inline const json& Member(const json& object, std::string_view key)
{
    static const json none;
    const auto found = object.find(key);
    return found == object.end() ? none : *found;
}

inline void Read(const json& j, bool& v) { v = j.get<bool>(); }
inline void Read(const json& j, float& v) { v = j.is_string() ? std::stof(j.get<std::string>()) : j.get<float>(); }

template <std::integral T> void Read(const json& j, T& v)
{
    if (j.is_number_unsigned() ? !std::in_range<T>(j.get<uint64_t>()) : !std::in_range<T>(j.get<int64_t>()))
        throw InvalidArgumentException(j.dump() + " does not fit its C++ type");
    v = j.get<T>();
}

// The place of a name in a list such as "Min, Max".
inline size_t IndexOf(const std::string& name, std::string_view list)
{
    for (size_t index = 0;; ++index)
    {
        const size_t comma = list.find(',');
        if (list.substr(0, comma) == name) return index;
        if (comma == list.npos) throw Unsupported("Arm NN 20.08 has no " + name);
        list.remove_prefix(comma + 2);
    }
}

#define ENUM(Type, ...)                                                     \
    inline void Read(const json& j, Type& v)                                \
    {                                                                       \
        using enum Type;                                                    \
        static constexpr Type values[] = {__VA_ARGS__};                     \
        v = values[IndexOf(j.get_ref<const std::string&>(), #__VA_ARGS__)]; \
    }
ENUM(ActivationFunction, Sigmoid, TanH, Linear, ReLu, BoundedReLu, SoftReLu, LeakyReLu, Abs, Sqrt, Square, Elu,
     HardSwish)
ENUM(ArgMinMaxFunction, Min, Max)
ENUM(ComparisonOperation, Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual)
ENUM(DataLayout, NCHW, NHWC)
ENUM(DataType, Float16, Float32, QAsymmU8, Signed32, Boolean, QSymmS16, QuantizedSymm8PerAxis, QSymmS8, QAsymmS8,
     BFloat16)
ENUM(NormalizationAlgorithmChannel, Across, Within)
ENUM(NormalizationAlgorithmMethod, LocalBrightness, LocalContrast)
ENUM(OutputShapeRounding, Floor, Ceiling)
ENUM(PaddingMethod, IgnoreValue, Exclude)
ENUM(PoolingAlgorithm, Max, Average, L2)
ENUM(ResizeMethod, Bilinear, NearestNeighbor)
ENUM(UnaryOperation, Abs, Exp, Sqrt, Rsqrt, Neg)
#undef ENUM

inline void Read(const json& j, std::pair<unsigned, unsigned>& v)
{
    Read(j.at(0), v.first);
    Read(j.at(1), v.second);
}

template <class T> void Read(const json& j, std::vector<T>& v)
{
    v.clear();
    for (const json& item : j) Read(item, v.emplace_back());
}

using Sizes = std::vector<unsigned>;

template <class T> T As(const json& j)
{
    T v{};
    Read(j, v);
    return v;
}

inline void Read(const json& j, TensorShape& v)
{
    const auto sizes = As<Sizes>(j);
    v = sizes.empty() ? TensorShape() : TensorShape(sizes.size(), sizes.data());
}

inline void Read(const json& j, PermutationVector& v)
{
    const auto mappings = As<Sizes>(j);
    v = PermutationVector(mappings.data(), mappings.size());
}

inline TensorInfo InfoOf(const json& tensor)
{
    const auto sizes = As<Sizes>(tensor.at("shape"));
    TensorInfo info(sizes.size(), sizes.data(), As<DataType>(tensor.at("dtype")));
    if (auto& v = Member(tensor, "scales"); !v.is_null()) info.SetQuantizationScales(As<std::vector<float>>(v));
    if (auto& v = Member(tensor, "offset"); !v.is_null()) info.SetQuantizationOffset(As<int32_t>(v));
    if (auto& v = Member(tensor, "quant_dim"); !v.is_null()) info.SetQuantizationDim(As<unsigned>(v));
    return info;
}

// The wire's name for a descriptor's member: StrideX is stride_x.
inline std::string SnakeCase(const char* name)
{
    std::string snake;
    for (const char* c = name; *c; ++c)
    {
        if (c != name && std::isupper(*c)) snake += '_';
        snake += std::tolower(*c);
    }
    return snake;
}

// Each of these two lists names the members of all descriptors. A descriptor gets the ones that it has.
template <class D> D DescriptorOf(const json& params)
{
    D d;
#define P(name)                                                          \
    if constexpr (requires { d.m_##name; })                              \
        if (auto& v = Member(params, SnakeCase(#name)); !v.is_null()) Read(v, d.m_##name);
    P(A) P(ActivationFunc) P(AlignCorners) P(Alpha) P(Axis) P(B) P(Begin) P(BeginMask) P(Beta) P(BiasEnabled)
    P(BlockShape) P(BlockSize) P(CellClip) P(CellIntermediateScale) P(CifgEnabled) P(ClippingThresCell)
    P(ClippingThresProj) P(Crops) P(DataLayout) P(DetectionsPerClass) P(DilationX) P(DilationY) P(DimMappings)
    P(EllipsisMask) P(End) P(EndMask) P(Eps) P(ForgetIntermediateScale) P(Function) P(Gamma) P(HalfPixelCenters)
    P(HiddenStateScale) P(HiddenStateZeroPoint) P(InputIntermediateScale) P(InputShape) P(K) P(KeepDims)
    P(LayerNormEnabled) P(Max) P(MaxClassesPerDetection) P(MaxDetections) P(Method) P(Min) P(NewAxisMask)
    P(NmsIouThreshold) P(NmsScoreThreshold) P(NormChannelType) P(NormMethodType) P(NormSize) P(NumClasses)
    P(NumInputSlots) P(NumInputs) P(NumOutputSlots) P(Operation) P(OutputIntermediateScale) P(OutputShape)
    P(OutputShapeEnabled) P(OutputShapeRounding) P(PadBottom) P(PadLeft) P(PadList) P(PadRight) P(PadTop) P(PadValue)
    P(PaddingMethod) P(PeepholeEnabled) P(PoolHeight) P(PoolType) P(PoolWidth) P(ProjectionClip) P(ProjectionEnabled)
    P(ScaleH) P(ScaleW) P(ScaleX) P(ScaleY) P(ShrinkAxisMask) P(Size) P(Stride) P(StrideX) P(StrideY) P(TargetHeight)
    P(TargetShape) P(TargetWidth) P(TransposeWeightMatrix) P(UseRegularNms) P(Value)
#undef P
    if constexpr (requires { d.SetConcatAxis(0); }) d.SetConcatAxis(As<unsigned>(params.at("concat_axis")));
    return d;
}

// `find` gives the pointer for a constant's name on the wire.
template <class D, class Find> void SetConstants(D& d, Find find)
{
#define C(name) if constexpr (requires { d.m_##name; }) d.m_##name = find(SnakeCase(#name));
    C(Anchors) C(Beta) C(Bias) C(CellBias) C(CellLayerNormWeights) C(CellToForgetWeights) C(CellToInputWeights)
    C(CellToOutputWeights) C(ForgetGateBias) C(ForgetLayerNormWeights) C(Gamma) C(InputGateBias)
    C(InputLayerNormWeights) C(InputToCellWeights) C(InputToForgetWeights) C(InputToInputWeights)
    C(InputToOutputWeights) C(LayerOutput) C(Max) C(Mean) C(Min) C(OutputGateBias) C(OutputLayerNormWeights)
    C(ProjectionBias) C(ProjectionWeights) C(RecurrentToCellWeights) C(RecurrentToForgetWeights)
    C(RecurrentToInputWeights) C(RecurrentToOutputWeights) C(Variance) C(Weight)
#undef C
}
