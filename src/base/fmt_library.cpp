// Distributions ship fmt only as a shared library, so its body is compiled here, once.
#include <fmt/format-inl.h>

#if FMT_VERSION < 110000
template auto fmt::detail::thousands_sep_impl<char>(locale_ref) -> thousands_sep_result<char>;
template auto fmt::detail::decimal_point_impl<char>(locale_ref) -> char;
#endif
#if FMT_VERSION < 100000
template void fmt::detail::vformat_to<char>(buffer<char>&, string_view, format_args, locale_ref);
#endif
