// The switch between the mutants that cpp_mutants.py writes into a validator's source.
//
// MUTANT=N      The program is mutant N.
// KILLS=FILE    The program answers as the original does, and also tries each case on the living mutants whose sites
//               the case reached. For each one that answers differently it adds "mutant op case-number" to FILE.
//               Those that FILE names at the start are dead already.
#include <algorithm>
#include <csetjmp>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <vector>

#include <armnn/Exceptions.hpp>
#include <armnn/Tensor.hpp>

namespace mutation
{
enum Verdict { Accept, Reject, Crash };
constexpr int Original = -1, MostMutants = 1 << 14;

int active = std::getenv("MUTANT") ? std::atoi(std::getenv("MUTANT")) : Original;
bool dead[MostMutants], trying, recording;
std::vector<int> visits = [] { std::vector<int> room; room.reserve(1 << 20); return room; }();
sigjmp_buf ending;

// A trial ends with a jump, which is far cheaper than a throw but frees nothing. So its memory comes from here.
alignas(16) char arena[1 << 24];
std::size_t used;

__attribute__((noinline)) bool On(int mutant)
{
    if (recording && !dead[mutant]) visits.push_back(mutant);
    return mutant == active;
}

// Deleting a check that the case got through changes nothing.
__attribute__((noinline)) void Passed(std::size_t visit, int deletion)
{
    if (recording && !dead[deletion]) visits.erase(visits.begin() + visit);
}

__attribute__((noinline)) void Rejecting()
{
    if (trying) siglongjmp(ending, Reject);
}

// One mutant for each data type, which it adds to the list or drops from it.
std::vector<armnn::DataType> Toggled(int first, int count, std::vector<armnn::DataType> types)
{
    for (int i = 0; i < count; ++i)
    {
        if (!On(first + i)) continue;
        const auto found = std::find(types.begin(), types.end(), armnn::DataType(i));
        if (found == types.end()) types.push_back(armnn::DataType(i));
        else types.erase(found);
    }
    return types;
}

unsigned Saturated(unsigned long long value) { return std::min<unsigned long long>(value, UINT32_MAX); }

struct WideCount {};
unsigned long long operator->*(const armnn::TensorInfo& tensor, WideCount)
{
    unsigned long long count = 1;
    for (unsigned axis = 0; axis < tensor.GetNumDimensions(); ++axis) count *= tensor.GetShape()[axis];
    return count;
}

Verdict Try(int mutant, const std::function<void()>& validate)
{
    active = mutant, recording = mutant == Original, trying = true, used = 0;
    volatile Verdict verdict = Accept;
    switch (sigsetjmp(ending, 0))
    {
        case Accept: try { validate(); } catch (const armnn::Exception&) { verdict = Reject; } break;
        case Reject: verdict = Reject; break;
        default: verdict = Crash;
    }
    trying = recording = false;
    return verdict;
}

std::FILE* OpenKills()
{
    if (!std::getenv("KILLS")) return nullptr;
    std::FILE* kills = std::fopen(std::getenv("KILLS"), "a+");
    for (int mutant; std::fscanf(kills, "%d %*s %*d", &mutant) == 1;) dead[mutant] = true;
    struct sigaction action{};
    action.sa_handler = [](int) { siglongjmp(ending, Crash); };
    action.sa_flags = SA_NODEFER;
    for (int number : {SIGABRT, SIGFPE, SIGILL, SIGTRAP, SIGSEGV}) sigaction(number, &action, nullptr);
    return kills;
}

void Run(const char* op, long number, const std::function<void()>& validate)
{
    static std::FILE* const kills = OpenKills();
    if (!kills) return validate();
    visits.clear();
    const Verdict verdict = Try(Original, validate);
    static long triedOn[MostMutants], cases;
    ++cases;
    for (int mutant : visits)
    {
        if (triedOn[mutant] == cases) continue;
        triedOn[mutant] = cases;
        if (Try(mutant, validate) == verdict) continue;
        dead[mutant] = true;
        std::fprintf(kills, "%d %s %ld\n", mutant, op, number);
        std::fflush(kills);
    }
    if (verdict == Crash) std::_Exit(1);
    if (verdict == Reject) throw armnn::InvalidArgumentException("rejected");
}
}

void* operator new(std::size_t size)
{
    using namespace mutation;
    if (!trying || size > sizeof arena - used) return std::malloc(size);
    void* block = arena + used;
    used += (size + 15) & ~std::size_t(15);
    return block;
}

void operator delete(void* block) noexcept
{
    if (block < mutation::arena || block >= std::end(mutation::arena)) std::free(block);
}

void operator delete(void* block, std::size_t) noexcept { operator delete(block); }
