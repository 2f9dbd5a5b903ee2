// A heap on which a kernel's memory faults show every time, and in the case that has them.
//
// New memory holds a large float, so a kernel that reads what it never wrote isn't right by luck. (MALLOC_PERTURB_
// misses the small blocks that glibc recycles through its thread cache.) Guard bytes surround each block, and are
// checked when it is freed: for a network's buffers, that is before the case is answered.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>

namespace heap
{
constexpr unsigned char poison = 0x5A;

struct alignas(std::max_align_t) Header
{
    size_t size, margin;
    unsigned char guard[32];
};

// While one of these exists, margins are wide enough to take a whole tensor written with too wide a type.
struct WideMargins
{
    static inline thread_local bool on;
    static inline thread_local unsigned blocks;
    WideMargins() { on = true, blocks = 0; }
    ~WideMargins() { on = false; }
};

inline bool IsFilled(const unsigned char* bytes, size_t count, unsigned char value)
{
    return bytes[0] == value && std::memcmp(bytes, bytes + 1, count - 1) == 0;
}

[[noreturn]] inline void Die(const char* fault)
{
    std::fprintf(stderr, "Arm NN wrote %s of a buffer\n", fault);
    std::abort();
}
}

void* operator new(size_t size)
{
    using namespace heap;
    const size_t margin = WideMargins::on ? 512 + 4 * std::min<size_t>(size, 1 << 20) : 16;
    auto* header = size < SIZE_MAX / 2 ? static_cast<Header*>(std::malloc(sizeof(Header) + size + margin)) : nullptr;
    if (!header) throw std::bad_alloc();
    // Guards differ between blocks, or a copy from past the end of one to past the end of another would go unseen.
    const int guard = poison + 1 + (WideMargins::on ? WideMargins::blocks++ % 31 : 31);
    auto* block = reinterpret_cast<unsigned char*>(header + 1);
    header->size = size;
    header->margin = margin;
    std::memset(header->guard, guard, sizeof header->guard);
    std::memset(block, poison, size);
    std::memset(block + size, guard, margin);
    return block;
}

void operator delete(void* block) noexcept
{
    using namespace heap;
    if (!block) return;
    Header* header = static_cast<Header*>(block) - 1;
    const unsigned char guard = header->guard[0];
    if (!IsFilled(header->guard, sizeof header->guard, guard)) Die("before the start");
    if (!IsFilled(static_cast<unsigned char*>(block) + header->size, header->margin, guard)) Die("past the end");
    std::free(header);
}

void operator delete(void* block, size_t) noexcept { operator delete(block); }
