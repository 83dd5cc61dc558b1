// Declares the few functions of CPython's stable interface that the adapter calls. Python.h is not
// included, because one build serves every release of Python. All these functions need the GIL.
//
// References are released by hand, never by a destructor. Python ends a daemon thread by unwinding
// its stack without the GIL, and a destructor would release them at that moment.
#pragma once

#include <sys/types.h>

extern "C" {
struct PyObject;
extern PyObject _Py_NoneStruct;
int Py_IsInitialized();
void Py_IncRef(PyObject* object);
void Py_DecRef(PyObject* object);
PyObject* PyBool_FromLong(long value);
PyObject* PyLong_FromVoidPtr(const void* pointer);
void* PyLong_AsVoidPtr(PyObject* number);
PyObject* PyTuple_New(ssize_t size);
ssize_t PyTuple_Size(PyObject* tuple);
PyObject* PyTuple_GetItem(PyObject* tuple, ssize_t index);
int PyTuple_SetItem(PyObject* tuple, ssize_t index, PyObject* item);
PyObject* PyDict_New();
PyObject* PyDict_GetItem(PyObject* dictionary, PyObject* key);
int PyDict_SetItem(PyObject* dictionary, PyObject* key, PyObject* value);
PyObject* PyObject_Call(PyObject* callable, PyObject* arguments, PyObject* keywords);
PyObject* PyObject_CallFunctionObjArgs(PyObject* callable, ...);
void PyErr_Fetch(PyObject** type, PyObject** value, PyObject** traceback);
void PyErr_GetExcInfo(PyObject** type, PyObject** value, PyObject** traceback);
void PyErr_NormalizeException(PyObject** type, PyObject** value, PyObject** traceback);
void PyErr_Restore(PyObject* type, PyObject* value, PyObject* traceback);
int PyException_SetTraceback(PyObject* exception, PyObject* traceback);
}

namespace ranktape::pytorch {

// The C function behind a builtin. Its flags say how many of the words it takes, and what they are.
using BuiltinFunction = PyObject* (*)(PyObject* self, void*, void*, void*);

// CPython's PyMethodDef. Every call of a builtin reads `function` from it.
struct MethodDefinition {
  const char* name;
  BuiltinFunction function;
  int flags;
  const char* doc;
};

}  // namespace ranktape::pytorch
