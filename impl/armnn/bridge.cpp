// Arm NN behind nnconform's wire protocol: bridge BACKEND DYNAMIC_BACKENDS_FOLDER
//
// It is one translation unit, since the JSON library takes longer to compile than all the rest.

// Descriptors change their layout between releases, which would make nonsense of every answer.
#include <armnn/Version.hpp>
#if defined(LIBRARY_MAJOR_VERSION) && LIBRARY_MAJOR_VERSION != ARMNN_MAJOR_VERSION
#error the headers and the library are of different releases. Give --option include=FOLDER or source=FOLDER to match.
#endif

#include "execute.hpp"
#ifdef WITH_VALIDATORS
#include "validate.hpp"
#endif

#include <iostream>
#include <unistd.h>

static json Greeting(const Backend& backend)
{
    json greeting;
    greeting["protocol"] = 1;
    greeting["name"] = "armnn " + backend.id.Get();
    greeting["version"] = ARMNN_VERSION;
    for (auto& layer : layers) greeting["executes"].push_back(layer.op);
    // The backend decides case by case what it supports.
    greeting["partial"] = greeting["executes"];
#ifdef WITH_VALIDATORS
    greeting["suites"].push_back("validate");
    for (auto& validator : validators) greeting["ops"].push_back(validator.op);
#else
    greeting["ops"] = greeting["executes"];
#endif
    greeting["suites"].push_back("execute");
    return greeting;
}

// Returns the answer's status, and fills in the rest of it.
static const char* Serve(const std::string& line, const Backend& backend, json& answer)
try
{
    const json request = json::parse(line);
    answer["id"] = Member(request, "id");
    const auto& verb = request.at("do").get_ref<const std::string&>();
    const json& c = request.at("case");
    const auto& op = c.at("op").get_ref<const std::string&>();
    for (auto& layer : layers)
        if (verb == "execute" && layer.op == op)
        {
            answer["outputs"] = Execute(layer.add, c, backend);
            return "ok";
        }
#ifdef WITH_VALIDATORS
    for (auto& validator : validators)
        if (verb == "validate" && validator.op == op)
        {
            Workload workload(c);
            validator.validate(workload, Member(c, "params"));
            return "accept";
        }
#endif
    throw Unsupported("the bridge can't " + verb + " " + op);
}
catch (const std::exception& e)
{
    answer["message"] = e.what();
    if (dynamic_cast<const Unsupported*>(&e)) return "unsupported";
    return dynamic_cast<const armnn::Exception*>(&e) ? "reject" : "error";
}

static void Send(const json& message, FILE* answers)
{
    std::fprintf(answers, "%s\n", message.dump(-1, ' ', false, json::error_handler_t::replace).c_str());
    std::fflush(answers);
}

int main(int argc, char** argv)
{
    if (argc != 3)
    {
        std::cerr << "usage: " << argv[0] << " BACKEND DYNAMIC_BACKENDS_FOLDER\n";
        return 2;
    }
    // What Arm NN prints must not land inside an answer.
    FILE* answers = fdopen(dup(STDOUT_FILENO), "w");
    dup2(STDERR_FILENO, STDOUT_FILENO);
    std::ios::sync_with_stdio(false);
    SetLogFilter(LogSeverity::Fatal);

    IRuntime::CreationOptions options;
    options.m_DynamicBackendsPath = argv[2];
    const IRuntimePtr runtime = IRuntime::Create(options);
    const Backend backend{*runtime, argv[1]};
    if (const auto& known = runtime->GetDeviceSpec().GetSupportedBackends(); !known.count(backend.id))
    {
        std::cerr << "Arm NN has no backend " << backend.id << "; it has " << known << ". Give a dynamic backend's folder "
                  << "with --option backends=FOLDER. For CpuRef, run: sudo apt install libarmnn-cpuref-backend22\n";
        return 2;
    }

    Send(Greeting(backend), answers);
    for (std::string line; std::getline(std::cin, line);)
    {
        if (line.find_first_not_of(" \t\r") == line.npos) continue;
        json answer = {{"id", nullptr}};
        answer["status"] = Serve(line, backend, answer);
        Send(answer, answers);
    }
}
