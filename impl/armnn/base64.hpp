// Tensor data on the wire.
#pragma once

#include <array>
#include <string>

namespace base64
{
constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

inline std::string Decode(std::string_view text)
{
    static constexpr auto values = []
    {
        std::array<unsigned char, 256> table{};
        for (size_t value = 0; value < digits.size(); ++value) table[digits[value]] = value;
        return table;
    }();
    std::string bytes;
    bytes.reserve(text.size());
    unsigned bits = 0, count = 0;
    for (unsigned char digit : text.substr(0, text.find('=')))
    {
        bits = bits << 6 | values[digit];
        if ((count += 6) >= 8) bytes += static_cast<char>(bits >> (count -= 8));
    }
    return bytes;
}

inline std::string Encode(std::string_view bytes)
{
    std::string text;
    unsigned bits = 0, count = 0;
    for (unsigned char byte : bytes)
        for (bits = bits << 8 | byte, count += 8; count >= 6;) text += digits[bits >> (count -= 6) & 63];
    if (count) text += digits[bits << (6 - count) & 63];
    return text.append(-text.size() % 4, '=');
}
}
