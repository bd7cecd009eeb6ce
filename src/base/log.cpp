#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/rotating_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <mutex>

#include "base/text.h"
#include "base/units.h"

namespace berth::log {
namespace {

spdlog::logger make_logger(spdlog::sink_ptr sink) {
    spdlog::logger logger("berth", std::move(sink));
    logger.set_pattern("%Y-%m-%d %T %l: %v");
    logger.flush_on(spdlog::level::info);
    return logger;
}

spdlog::logger& logger() {
    static spdlog::logger instance = make_logger(std::make_shared<spdlog::sinks::stderr_sink_mt>());
    return instance;
}

}  // namespace

void send_to_file(const std::string& path) {
    logger() = make_logger(std::make_shared<spdlog::sinks::rotating_file_sink_mt>(path, 5 * mebibyte, 1));
}

void write(bool is_warning, const std::string& message) {
    static std::mutex mutex;
    static std::string previous;
    const std::lock_guard lock(mutex);
    if (is_warning && message == previous) return;  // a lasting fault is logged once
    previous = message;
    logger().log(is_warning ? spdlog::level::warn : spdlog::level::info, spdlog::string_view_t(printable(message)));
}

}  // namespace berth::log
