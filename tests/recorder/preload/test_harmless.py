"""Unusual programs and libraries behave under the recorder as they do without it."""

import sys
from pathlib import Path

import pytest
from native_jobs import library, of_kind, program, record_unchanged
from program import BUILD


@pytest.mark.parametrize("way", ["dlsym", "module", "preloaded"])
def test_a_wrapper_of_nccl_is_not_called_before_its_constructor(tmp_path: Path, way: str) -> None:
    source = """
        static int Version(int* code) { *code = 22705; return 0; }
        static int (*volatile inner)(int*);
        __attribute__((constructor)) static void Start(void) {
          dlopen("libm.so.6", RTLD_LAZY);
          inner = Version;
        }
        int ncclGetVersion(int* code) { return inner(code); }
        int ncclCommInitRank(void) { return 0; }
        int ncclGroupStart(void) { return 0; }"""
    nccl = library(tmp_path / "libnccl.so.2", source)
    if way == "preloaded":
        # Naming the recorder is the one way to get ahead of it.
        recorder = BUILD / "lib/ranktape/libranktape_preload.so"
        command = ["sh", "-c", f"LD_PRELOAD={nccl}:{recorder} /bin/true"]
    else:
        user = "int ncclGroupStart(void); int Run(void) { return ncclGroupStart(); }"
        module = library(tmp_path / "module.so", user, nccl)
        file, name = (nccl.name, "ncclGroupStart") if way == "dlsym" else (module, "Run")
        call = f'((int (*)(void))dlsym(dlopen("{file}", RTLD_NOW), "{name}"))()'
        options = f"-Wl,--disable-new-dtags,-rpath,{tmp_path}"
        command = [str(program(tmp_path / "job", f"int main() {{ SHOW({call}); }}", options))]
    _, found = record_unchanged(tmp_path / "tape", *command)
    versions = dict(of_kind(found, "library", "text", "number"))
    assert versions == {str(nccl.resolve()): "2" if way == "preloaded" else "2.27.5"}


def test_a_driver_that_is_loaded_where_another_was(tmp_path: Path) -> None:
    function = "int cuCtxSynchronize(void) { return 0; }"
    first = library(tmp_path / "first.so", function)
    second = library(tmp_path / "second.so", "int Other(void) { return 77; }" + function)
    source = """
        int main(int count, char** drivers) {
          for (int i = 1; i < count; ++i) {
            void* driver = dlopen(drivers[i], RTLD_NOW);
            SHOW(((int (*)(void))dlsym(driver, "cuCtxSynchronize"))());
            dlclose(driver);
          }
        }"""
    job = program(tmp_path / "job", source)
    _, found = record_unchanged(tmp_path / "tape", job, first, second)
    assert len(of_kind(found, "sync", "time")) == 2


def test_a_resolver_that_reads_the_environment(tmp_path: Path) -> None:
    source = """
        static int One(void) { return 1; }
        static int Two(void) { return 2; }
        static void* Choose(void) { return getenv("PATH") ? One : Two; }
        static int Chosen(void) __attribute__((ifunc("Choose")));
        int Run(void) { return Chosen(); }"""
    chooser = library(tmp_path / "chooser.so", source, "-fno-plt")
    job = program(tmp_path / "job", "int Run(void); int main() { SHOW(Run()); }", chooser)
    record_unchanged(tmp_path / "tape", job)


def test_a_child_can_load_a_library_whatever_other_threads_looked_up(tmp_path: Path) -> None:
    driver = library(tmp_path / "driver.so", "int cuCtxSynchronize(void) { return 0; }")
    source = """
        #include <pthread.h>
        static void* LookUp(void* driver) { for (;;) dlsym(driver, "cuCtxSynchronize"); }
        int main(int count, char** files) {
          pthread_t thread;
          pthread_create(&thread, NULL, LookUp, dlopen(files[1], RTLD_NOW));
          int status = 0;
          for (int i = 0; i < 50 && status == 0; ++i) {
            if (fork() == 0) {
              alarm(20);
              _exit(!dlopen(files[2], RTLD_NOW));
            }
            wait(&status);
          }
          _exit(status != 0);
        }"""
    job = program(tmp_path / "job", source, "-pthread")
    record_unchanged(tmp_path / "tape", job, driver, library(tmp_path / "other.so", ""))


def test_files_on_the_smallest_stack(tmp_path: Path) -> None:
    source = """
        #include <limits.h>
        #include <pthread.h>
        static void* Save(void* folder) {
          FILE* file = chdir(folder) == 0 ? fopen("new", "wx") : NULL;
          SHOW(fwrite("x", 1, 1, file) && !fclose(file) && !rename("new", "old"));
          SHOW(symlink("old", "link") || unlink("link") || unlink("old"));
          return NULL;
        }
        int main(int count, char** words) {
          pthread_attr_t small;
          pthread_t thread;
          pthread_attr_init(&small);
          pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN);
          return pthread_create(&thread, &small, Save, words[1]) || pthread_join(thread, NULL);
        }"""
    job = program(tmp_path / "job", source, "-pthread")
    _, found = record_unchanged(tmp_path / "tape", job, tmp_path)
    assert of_kind(found, "link", "number") == [str(tmp_path / "link")]


@pytest.mark.parametrize("setting", ["PYTHONPATH=/own", "PYTHONPATH=", "-uPYTHONPATH"])
def test_a_job_that_sets_pythonpath_anew_keeps_the_adapter(tmp_path: Path, setting: str) -> None:
    script = """if True:
        import os, sys
        print(os.getenv("PYTHONPATH"), "/own" in sys.path, os.getcwd() in sys.path)
        import importlib.util
        if importlib.util.find_spec("ranktape_torch"):
            __import__("ranktape").step()"""
    _, found = record_unchanged(tmp_path / "tape", "env", setting, sys.executable, "-c", script)
    assert len(of_kind(found, "step", "time")) == 1


@pytest.mark.parametrize("option", ["-I", "-B"])
def test_torch_in_an_isolated_python_is_noted(tmp_path: Path, option: str) -> None:
    script = f"import ctypes; ctypes.CDLL('{library(tmp_path / 'libtorch_python.so', '')}')"
    _, found = record_unchanged(tmp_path / "tape", sys.executable, option, "-c", script)
    notices = of_kind(found, "notice", "text")
    assert ["ignores PYTHONPATH" in text for text in notices] == [True] * (option == "-I")


def test_the_adapter_is_no_package_of_the_jobs_and_hides_none(tmp_path: Path) -> None:
    (tmp_path / "ranktape.py").write_text("name = 'its own'")
    script = """if True:
        import importlib.metadata, ranktape, sys
        print(ranktape.name, sys.path, [found.name for found in importlib.metadata.distributions()])
    """
    setting = f"PYTHONPATH={tmp_path}"
    record_unchanged(tmp_path / "tape", "env", setting, sys.executable, "-c", script)
