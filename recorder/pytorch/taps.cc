// The native half of `ranktape_torch/taps.py`: C functions that take the place of a Python
// function's entry point or of a builtin's, and run a hook around the original.
//
// This is a library of its own, without libstdc++, since Python programs without PyTorch load it.

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "recorder/pytorch/python_api.h"

namespace ranktape::pytorch {
namespace {

// PyMethodDef's flags.
constexpr int kTakesTuple = 0x1;
constexpr int kTakesKeywords = 0x2;
constexpr int kTakesOne = 0x8;
constexpr int kTakesArray = 0x80;
// A vectorcall's count has a flag in its top bit.
constexpr size_t kCountMask = SIZE_MAX >> 1;

// The entries of `_functions` in taps.py.
PyObject* tapped_functions = nullptr;
// PyTorch's `set_eval_frame`, or null.
PyObject* set_compiler = nullptr;

struct Arguments {
  PyObject* positional;  // Null if they could not be made.
  PyObject* keywords = nullptr;
};

Arguments FromArray(PyObject* const* values, ssize_t count, PyObject* names) {
  Arguments arguments{PyTuple_New(count)};
  for (ssize_t i = 0; arguments.positional != nullptr && i < count; ++i) {
    Py_IncRef(values[i]);
    PyTuple_SetItem(arguments.positional, i, values[i]);
  }
  if (names != nullptr) arguments.keywords = PyDict_New();
  for (ssize_t i = 0; arguments.keywords != nullptr && i < PyTuple_Size(names); ++i) {
    PyDict_SetItem(arguments.keywords, PyTuple_GetItem(names, i), values[count + i]);
  }
  return arguments;
}

// Calls a hook with torch.compile switched off, which would else examine each of its frames.
PyObject* CallUncompiled(PyObject* hook, Arguments arguments) {
  PyObject* const set = set_compiler;
  PyObject* compiler = nullptr;
  if (set != nullptr && arguments.positional != nullptr) {
    compiler = PyObject_CallFunctionObjArgs(set, &_Py_NoneStruct, nullptr);
  }
  const bool can_call = arguments.positional != nullptr && (set == nullptr || compiler != nullptr);
  PyObject* result =
      can_call ? PyObject_Call(hook, arguments.positional, arguments.keywords) : nullptr;
  if (compiler != nullptr && compiler != &_Py_NoneStruct) {
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    Py_DecRef(PyObject_CallFunctionObjArgs(set, compiler, nullptr));
    PyErr_Restore(type, error, traceback);
  }
  Py_DecRef(compiler);
  Py_DecRef(arguments.positional);
  Py_DecRef(arguments.keywords);
  return result;
}

// Shows a call's result or exception to `finish`, and passes it on. A hook raises only what the
// job must get, such as a KeyboardInterrupt, which then takes its place.
PyObject* Finish(PyObject* finish, PyObject* result) {
  PyObject *type = nullptr, *error = nullptr, *traceback = nullptr;
  if (result == nullptr) {
    PyErr_Fetch(&type, &error, &traceback);
    if (type == nullptr) return nullptr;
    PyErr_NormalizeException(&type, &error, &traceback);
    if (traceback != nullptr) PyException_SetTraceback(error, traceback);
  }
  PyObject* finished =
      CallUncompiled(finish, FromArray(result != nullptr ? &result : &error, 1, nullptr));
  if (finished == nullptr) {
    for (PyObject* object : {result, type, error, traceback}) Py_DecRef(object);
    return nullptr;
  }
  Py_DecRef(finished);
  if (result == nullptr) PyErr_Restore(type, error, traceback);
  return result;
}

// `begin` takes the call's arguments, and returns None or what to call with its outcome.
template <typename MakeArguments, typename Call>
PyObject* Around(PyObject* begin, MakeArguments arguments, Call call) {
  // While Python shuts down, the modules that a hook needs may be gone.
  if (Py_IsInitialized() == 0) return call();
  PyObject* finish = CallUncompiled(begin, arguments());
  if (finish == nullptr) return nullptr;
  PyObject* result = call();
  if (finish != &_Py_NoneStruct && Py_IsInitialized() != 0) result = Finish(finish, result);
  Py_DecRef(finish);
  return result;
}

struct TappedBuiltin {
  MethodDefinition original;
  PyObject* begin;
};
// The adapter taps about ten.
std::array<TappedBuiltin, 32> tapped_builtins;
size_t builtin_count = 0;

Arguments ArgumentsOf(int flags, void* first, void* second, void* third) {
  const bool has_keywords = (flags & kTakesKeywords) != 0;
  auto* object = static_cast<PyObject*>(first);
  if ((flags & kTakesArray) != 0) {
    return FromArray(static_cast<PyObject* const*>(first), reinterpret_cast<ssize_t>(second),
                     has_keywords ? static_cast<PyObject*>(third) : nullptr);
  }
  if ((flags & kTakesTuple) == 0) return FromArray(&object, (flags & kTakesOne) != 0, nullptr);
  const Arguments arguments{object, has_keywords ? static_cast<PyObject*>(second) : nullptr};
  Py_IncRef(arguments.positional);
  Py_IncRef(arguments.keywords);
  return arguments;
}

[[gnu::noinline]] PyObject* CallBuiltin(const TappedBuiltin& tap, PyObject* self, void* a, void* b,
                                        void* c) {
  return Around(
      tap.begin, [&] { return ArgumentsOf(tap.original.flags, a, b, c); },
      [&] { return tap.original.function(self, a, b, c); });
}

template <size_t kIndex>
PyObject* EnterBuiltin(PyObject* self, void* a, void* b, void* c) {
  return CallBuiltin(tapped_builtins[kIndex], self, a, b, c);
}

template <size_t... kIndex>
BuiltinFunction BuiltinEntry(size_t index, std::index_sequence<kIndex...> /*all*/) {
  return std::array{&EnterBuiltin<kIndex>...}[index];
}

// All of pybind11's methods have this one C function.
BuiltinFunction dispatcher = nullptr;
PyObject* handling_hook = nullptr;
const PyObject* latest_handled = nullptr;  // Only ever compared.

PyObject* EnterIfHandling(PyObject* self, void* a, void* b, void* c) {
  PyObject *type, *error, *traceback;
  PyErr_GetExcInfo(&type, &error, &traceback);
  const bool is_new =
      std::exchange(latest_handled, error) != error && error != nullptr && error != &_Py_NoneStruct;
  for (PyObject* object : {type, error, traceback}) Py_DecRef(object);
  if (is_new && Py_IsInitialized() != 0) {
    PyObject* result = PyObject_CallFunctionObjArgs(handling_hook, nullptr);
    if (result == nullptr) return nullptr;
    Py_DecRef(result);
  }
  return dispatcher(self, a, b, c);
}

}  // namespace

extern "C" {

void ranktape_torch_keep_taps_in(PyObject* dictionary) {
  Py_IncRef(dictionary);
  tapped_functions = dictionary;
}

void ranktape_torch_use_compiler_switch(PyObject* function) {
  Py_IncRef(function);
  set_compiler = function;
}

// A builtin that is bound to the function to call.
PyObject* ranktape_torch_call_uncompiled(PyObject* hook, PyObject* /*arguments*/) {
  return CallUncompiled(hook, {PyTuple_New(0)});
}

// The vectorcall entry point of every tapped Python function.
PyObject* ranktape_torch_enter_function(PyObject* function, PyObject* const* values, size_t count,
                                        PyObject* names) {
  PyObject* key = PyLong_FromVoidPtr(function);
  if (key == nullptr) return nullptr;
  PyObject* tap = PyTuple_GetItem(PyDict_GetItem(tapped_functions, key), 0);
  Py_DecRef(key);
  const auto original = reinterpret_cast<decltype(&ranktape_torch_enter_function)>(
      PyLong_AsVoidPtr(PyTuple_GetItem(tap, 0)));
  return Around(
      PyTuple_GetItem(tap, 1), [&] { return FromArray(values, count & kCountMask, names); },
      [&] { return original(function, values, count, names); });
}

bool ranktape_torch_tap_builtin(MethodDefinition* definition, PyObject* begin) {
  if (builtin_count == tapped_builtins.size()) return false;
  Py_IncRef(begin);
  tapped_builtins[builtin_count] = {*definition, begin};
  definition->function =
      BuiltinEntry(builtin_count++, std::make_index_sequence<tapped_builtins.size()>());
  return true;
}

// A method with another C function than the first one's is left alone.
void ranktape_torch_tap_if_handling(MethodDefinition* definition, PyObject* hook) {
  if (dispatcher == nullptr) {
    dispatcher = definition->function;
    Py_IncRef(handling_hook = hook);
  }
  if (definition->function == dispatcher) definition->function = EnterIfHandling;
}

}  // extern "C"
}  // namespace ranktape::pytorch
