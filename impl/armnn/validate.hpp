// The library's QueueDescriptor::Validate functions. Only a source tree has the headers that declare them.
#pragma once

#include "values.hpp"

#include <backendsCommon/CpuTensorHandle.hpp>
#include <backendsCommon/WorkloadData.hpp>

#include <deque>

// A case's tensors as a validator sees them: descriptions, and handles to no memory.
class Workload
{
public:
    explicit Workload(const json& c) : m_Constants(Member(c, "constants"))
    {
        ReadSide(c, "inputs", info.m_InputTensorInfos, inputs);
        ReadSide(c, "outputs", info.m_OutputTensorInfos, outputs);
    }

    const ConstCpuTensorHandle* Find(const std::string& name)
    {
        const json& tensor = Member(m_Constants, name);
        return tensor.is_null() ? nullptr : &m_Handles.emplace_back(InfoOf(tensor), nullptr);
    }

    WorkloadInfo info;
    std::vector<ITensorHandle*> inputs, outputs;

private:
    void ReadSide(const json& c, const char* side, std::vector<TensorInfo>& infos, std::vector<ITensorHandle*>& slots)
    {
        static ConstPassthroughCpuTensorHandle live(TensorInfo(), nullptr);
        for (const json& tensor : Member(c, side)) infos.push_back(InfoOf(tensor));
        const json& given = Member(Member(c, "handles"), side);
        if (given.is_null()) slots.assign(infos.size(), &live);
        for (const json& present : given) slots.push_back(present.get<bool>() ? &live : nullptr);
    }

    const json& m_Constants;
    std::deque<ConstPassthroughCpuTensorHandle> m_Handles;
};

template <class Q> void Validate(Workload& workload, const json& params)
{
    Q q;
    q.m_Inputs.swap(workload.inputs);
    q.m_Outputs.swap(workload.outputs);
    SetConstants(q, [&](const std::string& name) { return workload.Find(name); });
    if constexpr (requires { q.m_Parameters; }) q.m_Parameters = DescriptorOf<decltype(q.m_Parameters)>(params);
    if constexpr (requires { q.m_ViewOrigins; })
        for (const json& origin : Member(params, "view_origins")) q.m_ViewOrigins.push_back(As<Sizes>(origin));
    q.Validate(workload.info);
}

#define OP(name) {#name, Validate<name##QueueDescriptor>},
inline const struct { std::string_view op; void (*validate)(Workload&, const json&); } validators[] = {
    OP(Abs) OP(Activation) OP(Addition) OP(ArgMinMax) OP(BatchNormalization) OP(BatchToSpaceNd) OP(Comparison)
    OP(Concat) OP(Constant) OP(ConvertBf16ToFp32) OP(ConvertFp16ToFp32) OP(ConvertFp32ToBf16) OP(ConvertFp32ToFp16)
    OP(Convolution2d) OP(Debug) OP(DepthToSpace) OP(DepthwiseConvolution2d) OP(Dequantize) OP(DetectionPostProcess)
    OP(Division) OP(ElementwiseUnary) OP(Equal) OP(FakeQuantization) OP(Fill) OP(Floor) OP(FullyConnected)
    OP(Gather) OP(Greater) OP(InstanceNormalization) OP(L2Normalization) OP(LogSoftmax) OP(Lstm) OP(Maximum) OP(Mean)
    OP(MemCopy) OP(MemImport) OP(MemSync) OP(Merge) OP(Minimum) OP(Multiplication) OP(Normalization) OP(Pad)
    OP(Permute) OP(Pooling2d) OP(PreCompiled) OP(Prelu) OP(QLstm) OP(Quantize) OP(QuantizedLstm) OP(Rank) OP(Reshape)
    OP(Resize) OP(ResizeBilinear) OP(Rsqrt) OP(Slice) OP(Softmax) OP(SpaceToBatchNd) OP(SpaceToDepth) OP(Splitter)
    OP(Stack) OP(StridedSlice) OP(Subtraction) OP(Switch) OP(Transpose) OP(TransposeConvolution2d)
};
#undef OP
