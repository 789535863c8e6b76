#pragma once

#include <coroutine>
#include <exception>
#include <optional>
#include <utility>

namespace drainq::producer::http {

template <class Value>
struct TaskResult {
  void return_value(Value given) { value.emplace(std::move(given)); }
  Value take() { return std::move(*value); }
  std::optional<Value> value;
};

template <>
struct TaskResult<void> {
  void return_void() {}
  void take() {}
};

// A coroutine that starts when it is called, and is destroyed with its Task. Asio has one too, but
// every route would then have to compile Asio.
//
// GCC 12 destroys an aggregate twice if it is built inside a co_await expression: name it first.
template <class Value = void>
class [[nodiscard]] Task {
 public:
  struct promise_type : TaskResult<Value> {
    struct ResumeCaller : std::suspend_always {
      std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> ended) noexcept {
        return ended.promise().caller;
      }
    };

    Task get_return_object() { return Task{Handle::from_promise(*this)}; }
    std::suspend_never initial_suspend() { return {}; }
    ResumeCaller final_suspend() noexcept { return {}; }
    void unhandled_exception() { error = std::current_exception(); }

    std::coroutine_handle<> caller = std::noop_coroutine();
    std::exception_ptr error;
  };

  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  Task& operator=(Task&&) = delete;
  ~Task() {
    if (handle_) handle_.destroy();
  }

  [[nodiscard]] bool await_ready() const { return handle_.done(); }
  void await_suspend(std::coroutine_handle<> caller) { handle_.promise().caller = caller; }
  Value await_resume() {
    if (handle_.promise().error) std::rethrow_exception(handle_.promise().error);
    return handle_.promise().take();
  }

 private:
  using Handle = std::coroutine_handle<promise_type>;
  explicit Task(Handle handle) : handle_(handle) {}

  Handle handle_;
};

// `co_await Suspend{start}` calls `start` with the handle that resumes the caller.
template <class Start>
class Suspend : public std::suspend_always {
 public:
  explicit Suspend(Start start) : start_(std::move(start)) {}
  void await_suspend(std::coroutine_handle<> caller) { start_(caller); }

 private:
  Start start_;
};

}  // namespace drainq::producer::http
