// Each op as a layer of Arm NN's public network API.
#pragma once

#include "base64.hpp"
#include "values.hpp"

#include <deque>

// A case's descriptor and constants, in the forms that the network takes.
class Operands
{
public:
    explicit Operands(const json& c) : params(Member(c, "params")), m_Constants(Member(c, "constants")) {}

    const ConstTensor& Load(const json& tensor)
    {
        const TensorInfo info = InfoOf(tensor);
        std::string& bytes = m_Bytes.emplace_back(base64::Decode(tensor.at("data").get_ref<const std::string&>()));
        if (bytes.size() != info.GetNumBytes()) throw std::runtime_error("a tensor's data doesn't fit its shape");
        return m_Tensors.emplace_back(info, bytes.data());
    }

    const ConstTensor* Find(const std::string& name)
    {
        const json& tensor = Member(m_Constants, name);
        return tensor.is_null() ? nullptr : &Load(tensor);
    }

    const ConstTensor& operator[](const char* name)
    {
        if (const ConstTensor* tensor = Find(name)) return *tensor;
        throw InvalidArgumentException(std::string("the layer can't be made without ") + name);
    }

    Optional<ConstTensor> Bias()
    {
        const ConstTensor* bias = Find("bias");
        return bias ? Optional<ConstTensor>(*bias) : EmptyOptional();
    }

    template <class T> T Gates()
    {
        T gates;
        SetConstants(gates, [this](const std::string& name) { return Find(name); });
        return gates;
    }

    const json& params;

private:
    const json& m_Constants;
    std::deque<std::string> m_Bytes;
    std::deque<ConstTensor> m_Tensors;
};

// `set` is the descriptor's setter for one coordinate of one view.
template <class D> void SetViews(D& d, Status (D::*set)(uint32_t, uint32_t, uint32_t), const json& views)
{
    for (size_t view = 0; view < views.size(); ++view)
        for (size_t axis = 0; axis < views[view].size(); ++axis)
            if ((d.*set)(view, axis, As<unsigned>(views[view][axis])) != Status::Success)
                throw InvalidArgumentException("the views differ in number or rank");
}

template <class D> D WithOrigins(const json& params)
{
    const json& origins = params.at("view_origins");
    D d(origins.size(), origins.empty() ? 0 : origins[0].size());
    SetViews(d, &D::SetViewOriginCoord, origins);
    return d;
}

inline IConnectableLayer* AddConcat(INetwork& network, Operands& c)
{
    auto d = WithOrigins<OriginsDescriptor>(c.params);
    d.SetConcatAxis(As<unsigned>(c.params.at("concat_axis")));
    return network.AddConcatLayer(d);
}

inline IConnectableLayer* AddSplitter(INetwork& network, Operands& c)
{
    auto d = WithOrigins<ViewsDescriptor>(c.params);
    SetViews(d, &ViewsDescriptor::SetViewSize, c.params.at("view_sizes"));
    return network.AddSplitterLayer(d);
}

#define LAYER(op, ...) {#op, [](INetwork& network, Operands& c) { return network.Add##op##Layer(__VA_ARGS__); }},
#define DESCRIBED(op, ...) LAYER(op, DescriptorOf<op##Descriptor>(c.params) __VA_OPT__(,) __VA_ARGS__)
#define WEIGHTED(op) DESCRIBED(op, c["weight"], c.Bias())
inline const struct { std::string_view op; IConnectableLayer* (*add)(INetwork&, Operands&); } layers[] = {
    LAYER(Abs) LAYER(Addition) LAYER(Dequantize) LAYER(Division) LAYER(Equal) LAYER(Floor) LAYER(Greater)
    LAYER(Maximum) LAYER(Minimum) LAYER(Multiplication) LAYER(Prelu) LAYER(Quantize) LAYER(Rank) LAYER(Rsqrt)
    LAYER(Subtraction)

    DESCRIBED(Activation) DESCRIBED(ArgMinMax) DESCRIBED(BatchToSpaceNd) DESCRIBED(Comparison) DESCRIBED(DepthToSpace)
    DESCRIBED(ElementwiseUnary) DESCRIBED(Fill) DESCRIBED(Gather) DESCRIBED(InstanceNormalization)
    DESCRIBED(L2Normalization) DESCRIBED(LogSoftmax) DESCRIBED(Mean) DESCRIBED(Normalization) DESCRIBED(Pad)
    DESCRIBED(Permute) DESCRIBED(Pooling2d) DESCRIBED(Reshape) DESCRIBED(Resize) DESCRIBED(ResizeBilinear)
    DESCRIBED(Slice) DESCRIBED(Softmax) DESCRIBED(SpaceToBatchNd) DESCRIBED(SpaceToDepth) DESCRIBED(Stack)
    DESCRIBED(StridedSlice) DESCRIBED(Transpose)

    WEIGHTED(Convolution2d) WEIGHTED(DepthwiseConvolution2d) WEIGHTED(FullyConnected) WEIGHTED(TransposeConvolution2d)

    DESCRIBED(BatchNormalization, c["mean"], c["variance"], c["beta"], c["gamma"])
    DESCRIBED(DetectionPostProcess, c["anchors"])
    DESCRIBED(Lstm, c.Gates<LstmInputParams>())
    DESCRIBED(QLstm, c.Gates<LstmInputParams>())
    LAYER(QuantizedLstm, c.Gates<QuantizedLstmInputParams>())
    LAYER(Constant, c["layer_output"])
    {"Concat", AddConcat},
    {"Splitter", AddSplitter},
};
#undef WEIGHTED
#undef DESCRIBED
#undef LAYER
