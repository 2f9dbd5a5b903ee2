// Running a case as a network of one layer, the way an application would.
#pragma once

#include "heap.hpp"
#include "layers.hpp"

struct Backend
{
    IRuntime& runtime;
    BackendId id;
};

inline IOptimizedNetworkPtr Optimized(const INetwork& network, const Backend& backend)
{
    std::vector<std::string> messages;
    auto optimized = Optimize(network, {backend.id}, backend.runtime.GetDeviceSpec(), OptimizerOptions(),
                              Optional<std::vector<std::string>&>(messages));
    if (!optimized) throw Unsupported(messages.empty() ? "the backend does not support it" : messages[0]);
    return optimized;
}

class LoadedCase
{
public:
    LoadedCase(const INetwork& network, const Backend& backend) : m_Runtime(backend.runtime)
    {
        std::string message;
        if (m_Runtime.LoadNetwork(m_Id, Optimized(network, backend), message) != Status::Success)
            throw InvalidArgumentException(message);
    }

    ~LoadedCase() { m_Runtime.UnloadNetwork(m_Id); }

    json Run(const InputTensors& inputs, const json& declared)
    {
        std::deque<std::string> buffers;
        OutputTensors outputs;
        for (const json& tensor : declared)
        {
            const TensorInfo info = m_Runtime.GetOutputTensorInfo(m_Id, outputs.size());
            // Optimize does this, with a warning, to a QAsymmU8 Softmax.
            if (!info.HasMultipleQuantizationScales() && !info.IsTypeSpaceMatch(InfoOf(tensor)))
                throw Unsupported("Arm NN replaces this output's quantization with its own");
            std::string& buffer = buffers.emplace_back(info.GetNumBytes(), heap::poison);
            outputs.emplace_back(outputs.size(), Tensor(info, buffer.data()));
        }
        if (m_Runtime.EnqueueWorkload(m_Id, inputs, outputs) != Status::Success)
            throw std::runtime_error("EnqueueWorkload failed");
        json results = json::array();
        for (const json& tensor : declared)
        {
            json& result = results.emplace_back();
            result["shape"] = tensor.at("shape");
            result["dtype"] = tensor.at("dtype");
            result["data"] = base64::Encode(buffers[results.size() - 1]);
        }
        return results;
    }

private:
    IRuntime& m_Runtime;
    NetworkId m_Id;
};

// Optimize rounds them to Float16 by design, so the network would not compute the case.
inline void RefuseWideConstants(const json& c)
{
    const json& inputs = Member(c, "inputs");
    for (const json& constant : Member(c, "constants"))
        if (!inputs.empty() && Member(inputs[0], "dtype") == "Float16" && Member(constant, "dtype") == "Float32")
            throw Unsupported("Arm NN rounds the Float32 constants of a Float16 layer");
}

// The case's outputs. Nothing is checked here that Arm NN could check.
inline json Execute(IConnectableLayer* (*add)(INetwork&, Operands&), const json& c, const Backend& backend)
{
    RefuseWideConstants(c);
    const heap::WideMargins wide;
    const json &given = Member(c, "inputs"), &declared = Member(c, "outputs");
    const INetworkPtr network = INetwork::Create();
    Operands operands(c);
    IConnectableLayer& layer = *add(*network, operands);
    if (given.size() > layer.GetNumInputSlots() || declared.size() > layer.GetNumOutputSlots())
        throw InvalidArgumentException("the layer has fewer slots than the case has tensors");

    InputTensors inputs;
    for (unsigned slot = 0; slot < given.size(); ++slot)
    {
        inputs.emplace_back(slot, operands.Load(given[slot]));
        IOutputSlot& source = network->AddInputLayer(slot)->GetOutputSlot(0);
        source.SetTensorInfo(inputs.back().second.GetInfo());
        source.Connect(layer.GetInputSlot(slot));
    }
    for (unsigned slot = 0; slot < declared.size(); ++slot)
    {
        TensorInfo info = InfoOf(declared[slot]);
        if (c.at("op") == "Rank" && info.GetShape() == TensorShape({1}))  // The wire has no scalars.
            info.SetShape(TensorShape(Dimensionality::Scalar));
        layer.GetOutputSlot(slot).SetTensorInfo(info);
        layer.GetOutputSlot(slot).Connect(network->AddOutputLayer(slot)->GetInputSlot(0));
    }
    return LoadedCase(*network, backend).Run(inputs, declared);
}
