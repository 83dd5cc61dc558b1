"""However a job reaches NVIDIA's real libraries, its calls are seen and its results are the same.

With no GPU to be had they answer with errors, which are what the tape must show.
"""

import ctypes
import sys
from pathlib import Path

import pytest
from native_jobs import CUDART, CUDART_12, NCCL, library, of_kind, program, record_unchanged
from program import run, verdict

DECLARATIONS = """
int cudaDeviceSynchronize(void), ncclGroupStart(void), ncclGroupEnd(void);
int ncclBcast(void*, size_t, int, int, void*, void*);
"""
CALLS = """
SHOW(F(cudaDeviceSynchronize)());
SHOW(F(ncclGroupStart)());
SHOW(F(ncclGroupEnd)());
SHOW(F(ncclBcast)(0, 1, 0, 0, 0, 0));
"""
LINKED = f"{DECLARATIONS}\n#define F(name) name\nint main(void) {{ {CALLS} return 0; }}"
RUN_MODULES = """
int main(int count, char** modules) {
  for (int i = 1; i < count; ++i) {
    void* module = dlopen(modules[i], RTLD_NOW | RTLD_LOCAL);
    if (!module || ((int (*)(void))dlsym(module, "main"))()) return 1;
  }
}
"""


def nccl_version() -> str:
    code = ctypes.c_int()
    assert ctypes.CDLL(str(NCCL)).ncclGetVersion(ctypes.byref(code)) == 0
    return f"{code.value // 10000}.{code.value // 100 % 100}.{code.value % 100}"


@pytest.fixture(scope="module")
def host(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return program(tmp_path_factory.mktemp("host") / "host", RUN_MODULES)


@pytest.mark.parametrize("cudart", [CUDART, CUDART_12], ids=["default", "cuda12"])
@pytest.mark.parametrize("way", ["linked", "local", "deep", "dlsym", "dlvsym", "default", "ctypes"])
def test_every_way_to_the_real_libraries(
    tmp_path: Path, host: Path, cudart: Path, way: str
) -> None:
    def looked_up(scope: str, cuda: str, nccl: str) -> list[object]:
        source = f"""{DECLARATIONS}
            #define F(name) ((typeof(&name))(#name[0] == 'c' ? {cuda} : {nccl}))
            int main(void) {{
              void *cuda = dlopen("{cudart}", RTLD_LAZY | {scope});
              void *nccl = dlopen("{NCCL}", RTLD_LAZY | {scope});
              {CALLS}
            }}"""
        return [program(tmp_path / "job", source)]

    if way == "linked":
        command: list[object] = [program(tmp_path / "job", LINKED, cudart, NCCL)]
    elif way == "local":
        command = [host, library(tmp_path / "module.so", LINKED, cudart, NCCL)]
    elif way == "deep":
        deep = program(tmp_path / "job", RUN_MODULES.replace("RTLD_LOCAL", "RTLD_DEEPBIND"))
        command = [deep, library(tmp_path / "module.so", LINKED, cudart, NCCL)]
    elif way == "dlsym":
        command = looked_up("RTLD_LOCAL", "dlsym(cuda, #name)", "dlsym(nccl, #name)")
    elif way == "dlvsym":
        versioned = f'dlvsym(cuda, #name, "{cudart.name}")'
        command = looked_up("RTLD_LOCAL", versioned, "dlsym(nccl, #name)")
    elif way == "default":
        command = looked_up("RTLD_GLOBAL", "dlsym(RTLD_DEFAULT, #name)", "dlsym(RTLD_NEXT, #name)")
    else:
        script = f"""if True:
            from ctypes import CDLL, c_size_t
            cuda, nccl = CDLL("{cudart}"), CDLL("{NCCL}")
            print(cuda.cudaDeviceSynchronize(), nccl.ncclGroupStart(), nccl.ncclGroupEnd())
            print(nccl.ncclBcast(None, c_size_t(1), 0, 0, None, None))"""
        command = [sys.executable, "-S", "-c", script]

    _, found = record_unchanged(tmp_path / "tape", *command)
    kinds = [record["kind"] for record in found]
    assert [kinds.count(kind) for kind in ("sync", "batchBegin", "batchEnd")] == [1, 1, 1]
    # NCCL passes ncclBcast on to its own ncclBroadcast, which must not count again.
    assert of_kind(found, "error", "text") == ["cudaDeviceSynchronize", "ncclBcast"]
    versions = dict(of_kind(found, "library", "text", "number"))
    assert versions[str(NCCL.resolve())] == nccl_version()
    assert versions[str(cudart.resolve())].startswith(cudart.suffix[1:] + ".")
    assert not of_kind(found, "notice", "text")


def test_two_real_runtimes_in_one_process(tmp_path: Path, host: Path) -> None:
    source = """
        int cudaDeviceSynchronize(void);
        int main(void) { SHOW(cudaDeviceSynchronize()); return 0; }"""
    modules = [library(tmp_path / f"{i}.so", source, c) for i, c in enumerate([CUDART, CUDART_12])]
    _, found = record_unchanged(tmp_path / "tape", host, *modules)
    assert len(of_kind(found, "sync", "time")) == 2
    paths = of_kind(found, "library", "text")
    assert {str(CUDART.resolve()), str(CUDART_12.resolve())} <= set(paths)


def mock(folder: Path, name: str, answer: int, *options: object) -> Path:
    """A library whose functions say which copy they are. One calls another, as NCCL's do."""
    source = f"""
        typedef struct {{ char bytes[128]; }} Id;
        int ncclGroupStart(void) {{ return {answer}; }}
        int ncclGroupEnd(void) {{ return ncclGroupStart() + 1; }}
        int ncclCommInitRank(void** out, int size, Id id, int rank) {{
          return {answer} + id.bytes[127] + rank;
        }}
        int ncclTeleport(void) {{ return 0; }}
        int cudaDeviceSynchronize(void) {{ return {answer}; }}"""
    return library(folder / name, source, *options)


USE_MOCK = """
typedef struct { char bytes[128]; } Id;
int ncclGroupEnd(void), ncclCommInitRank(void**, int, Id, int), cudaDeviceSynchronize(void);
static int (*volatile in_data)(void) = ncclGroupEnd;
__attribute__((constructor)) static void Early(void) { SHOW(cudaDeviceSynchronize()); }
int main(void) {
  SHOW(in_data());
  SHOW(ncclCommInitRank(0, 1, (Id){.bytes[127] = 2}, 3));
  SHOW(((int (*)(void))dlsym(RTLD_DEFAULT, "ncclGroupEnd"))());
  return 0;
}
"""


@pytest.mark.parametrize("binding", ["-Wl,-z,now,-z,relro", "-Wl,-z,lazy,--hash-style=sysv"])
def test_modules_that_link_different_copies(tmp_path: Path, host: Path, binding: str) -> None:
    copies = [mock(tmp_path, f"libnccl-{n}.so.2", n, binding) for n in (100, 200)]
    users = [library(tmp_path / f"{i}.so", USE_MOCK, c, binding) for i, c in enumerate(copies)]
    _, found = record_unchanged(tmp_path / "tape", host, *users, users[0])
    first, second = [101, 105, 101], [201, 205, 201]
    assert of_kind(found, "error", "result") == [100, *first, 200, *second, *first]


def test_a_version_picks_the_copy_in_one_scope(tmp_path: Path) -> None:
    users = []
    for major in (12, 13):
        script = tmp_path / f"{major}.map"
        script.write_text(f"libcudart.so.{major} {{ global: cuda*; local: *; }};")
        runtime = mock(tmp_path, f"libcudart.so.{major}", major, f"-Wl,--version-script={script}")
        source = (
            f"int cudaDeviceSynchronize(); int Use{major}() {{ return cudaDeviceSynchronize(); }}"
        )
        users.append(library(tmp_path / f"libuse{major}.so", source, runtime))
    source = "int Use12(), Use13(); int main() { SHOW(Use13()); SHOW(Use12()); }"
    _, found = record_unchanged(tmp_path / "tape", program(tmp_path / "job", source, *users))
    assert of_kind(found, "error", "result") == [13, 12]


def test_copies_that_are_looked_up_and_unloaded(tmp_path: Path) -> None:
    a, b, c = (mock(tmp_path / str(n), "libnccl.so.2", n) for n in (100, 200, 300))
    source = f"""
        #define END(library) SHOW(((int (*)(void))dlsym(library, "ncclGroupEnd"))())
        int main(void) {{
          void *a = dlopen("{a}", RTLD_LAZY), *b = dlopen("{b}", RTLD_LAZY);
          END(b); END(a); END(b);
          dlclose(a);
          SHOW(dlopen("{a}", RTLD_LAZY | RTLD_NOLOAD));
          END(b);
          dlclose(b);
          END(dlopen("{c}", RTLD_LAZY));
        }}"""
    _, found = record_unchanged(tmp_path / "tape", program(tmp_path / "job", source))
    assert of_kind(found, "error", "result") == [201, 101, 201, 201, 301]
    assert of_kind(found, "library", "text") == [str(path.resolve()) for path in (a, b, c)]


PROBE = """
__attribute__((weak)) int ncclCommSplit(), ncclGroupEnd(), cudaMallocAsync();
__attribute__((constructor)) static void Early(void) { SHOW(ncclCommSplit != 0); }
#define FOUND(scope, name) (SHOW(dlsym(scope, name) != 0), SHOW(dlerror() != 0))
int main(void) {
  SHOW(cudaMallocAsync != 0);
  SHOW(ncclGroupEnd != 0);
  void* scopes[] = {RTLD_DEFAULT, RTLD_NEXT, dlopen(0, RTLD_LAZY),
                    dlopen("libnccl.so.2", RTLD_LAZY | RTLD_NOLOAD)};
  for (int i = 0; i < 4; ++i) {
    FOUND(scopes[i], "ncclCommSplit");
    FOUND(scopes[i], "ncclGroupEnd");
    FOUND(scopes[i], "cudaMalloc");
  }
  return 0;
}
"""


@pytest.mark.parametrize("where", ["program", "module", "no library"])
def test_a_function_that_the_library_lacks_stays_missing(
    tmp_path: Path, host: Path, where: str
) -> None:
    old = [] if where == "no library" else [mock(tmp_path, "libnccl.so.2", 0)]
    if where == "module":
        command = [host, library(tmp_path / "module.so", PROBE, *old, "-Wl,-z,now")]
    else:
        command = [program(tmp_path / "job", PROBE, *old, "-fPIE", "-pie")]
    output, _ = record_unchanged(tmp_path / "tape", *command)
    assert "ncclCommSplit != 0 = 0" in output
    assert f"ncclGroupEnd != 0 = {len(old)}" in output


def test_the_loader_still_knows_its_caller(tmp_path: Path, host: Path) -> None:
    library(tmp_path / "private/libhidden.so", "int Which(void) { return 1; }")
    library(tmp_path / "private/libbeside.so", "")
    after = library(tmp_path / "libafter.so", "int Which(void) { return 3; } int Local = 4;")
    source = """
        int Which(void) { return 2; }
        int main(void) {
          SHOW(dlopen("libhidden.so", RTLD_LAZY) != 0);
          SHOW(dlopen("$ORIGIN/private/libbeside.so", RTLD_LAZY) != 0);
          SHOW(((int (*)(void))dlsym(RTLD_NEXT, "Which"))());
          SHOW(*(int*)dlsym(RTLD_DEFAULT, "Local"));
          return 0;
        }"""
    module = library(tmp_path / "module.so", source, after, "-Wl,-rpath,$ORIGIN/private")
    output, _ = record_unchanged(tmp_path / "tape", host, module)
    assert [line.split()[-1] for line in output.splitlines()] == ["1", "1", "3", "4"]


def test_another_interposer_keeps_its_place(tmp_path: Path) -> None:
    source = 'int ncclGroupEnd() { return ((int (*)())dlsym(RTLD_NEXT, "ncclGroupEnd"))() + 10; }'
    libraries = library(tmp_path / "libshim.so", source), mock(tmp_path, "libnccl.so.2", 100)
    source = "int ncclGroupEnd(); int main() { SHOW(ncclGroupEnd()); }"
    _, found = record_unchanged(tmp_path / "tape", program(tmp_path / "job", source, *libraries))
    assert of_kind(found, "error", "result") == [111]


def test_dlerror_and_errno_outlast_the_hooks(tmp_path: Path) -> None:
    source = f"""
        int main(void) {{
          void* nccl = dlopen("{mock(tmp_path, "libnccl.so.2", 0)}", RTLD_LAZY);
          errno = EDOM;
          int (*start)(void) = dlsym(nccl, "ncclGroupStart");
          SHOW(errno);
          SHOW(dlerror());
          dlopen("libnccl.so.99", RTLD_LAZY);
          start();
          rename("/nowhere/a", "/nowhere/b");
          puts(dlerror());
          dlsym(nccl, "ncclCommShrink");
          puts(dlerror());
          SHOW(dlerror());
        }}"""
    output, _ = record_unchanged(tmp_path / "tape", program(tmp_path / "job", source))
    assert "libnccl.so.99: cannot open" in output


def test_a_sanitizer_can_look_libc_up(tmp_path: Path) -> None:
    job = program(tmp_path / "job", "int main() { SHOW(1); _exit(0); }", "-fsanitize=address")
    _, found = record_unchanged(tmp_path / "tape", job)
    assert of_kind(found, "exit", "result") == [0]


def test_libraries_that_were_not_found(tmp_path: Path) -> None:
    driver = library(tmp_path / "libcuda.so.580.65.06", "", "-Wl,-soname,libcuda.so.1")
    (tmp_path / "libcuda.so.1").symlink_to(driver)
    source = """
        int main(void) {
          dlopen("libcudart.so.98", RTLD_LAZY | RTLD_NOLOAD);
          dlopen("/nowhere/libnccl.so.2", RTLD_LAZY);
          for (int i = 0; i < 3; ++i) dlopen("libnccl.so.99", RTLD_LAZY);
          dlclose(dlopen("libcuda.so.1", RTLD_LAZY));
          dlopen("libother.so", RTLD_LAZY);
          dlopen("libcudart.so.99", RTLD_LAZY);
        }"""
    job = program(tmp_path / "job", source, f"-Wl,--disable-new-dtags,-rpath,{tmp_path}")
    _, found = record_unchanged(tmp_path / "tape", job)
    assert of_kind(found, "library", "text", "number", "result") == [
        ("/nowhere/libnccl.so.2", "", 1),
        ("libnccl.so.99", "", 1),
        (str(driver.resolve()), "580.65.06", 0),
        ("libcudart.so.99", "", 1),
    ]


@pytest.mark.parametrize("way", ["linked", "local", "dlsym"])
def test_an_unknown_entry_point_is_noted(tmp_path: Path, host: Path, way: str) -> None:
    nccl = mock(tmp_path, "libnccl.so.2", 0)
    plugin = library(tmp_path / "libnccl-net.so", "int ncclNetPlugin_v9;")
    call = '((int (*)())dlsym(RTLD_DEFAULT, "ncclTeleport"))' if way == "dlsym" else "ncclTeleport"
    source = f"""int ncclTeleport();
        int main() {{ dlsym(RTLD_DEFAULT, "ncclNetPlugin_v9"); return {call}() + {call}(); }}"""
    if way == "local":
        command = [host, library(tmp_path / "module.so", source, nccl, plugin)]
    else:
        command = [program(tmp_path / "job", source, nccl, plugin)]
    _, found = record_unchanged(tmp_path / "tape", *command)
    ((text, flags),) = of_kind(found, "notice", "text", "flags")
    assert text.startswith("ncclTeleport ")
    assert not flags


@pytest.mark.parametrize("prefix", ["", "p"])
def test_real_nccl_that_starts_past_the_hooks_is_a_gap(tmp_path: Path, prefix: str) -> None:
    call = f"{prefix}ncclGetUniqueId"
    source = f"int {call}(void*); int main() {{ char id[128]; return {call}(id); }}"
    _, found = record_unchanged(tmp_path / "tape", program(tmp_path / "job", source, NCCL))
    notices = of_kind(found, "notice", "text", "flags")
    assert [(str(NCCL.resolve()) in text, flags) for text, flags in notices] == (
        [(True, ["gap"])] if prefix else []
    )


def test_a_static_nccl_is_named_and_the_verdict_is_not_ok(tmp_path: Path) -> None:
    # NVIDIA's packages for Python have no archive, so this reads the settings as NCCL does.
    source = 'int main() { getenv("NCCL_DEBUG"); getenv("NCCL_SOCKET_FAMILY"); }'
    job = program(tmp_path / "job", source)
    _, found = record_unchanged(tmp_path / "tape", job)
    (text,) = of_kind(found, "notice", "text")
    assert f"linked statically into {job.resolve()}" in text
    assert verdict("explain", tmp_path / "tape")["outcome"] == "unknown"


@pytest.mark.parametrize("setting", ["NCCL_SOCKET_FAMILY", "NCCL_DEBUG"])
def test_a_plugin_or_framework_that_reads_a_setting_is_no_gap(tmp_path, setting):
    job = program(tmp_path / "job", f'int main() {{ getenv("{setting}"); }}')
    _, found = record_unchanged(tmp_path / "tape", job)
    assert of_kind(found, "notice", "text") == []


def test_a_static_nccl_that_never_starts_is_found_by_its_symbols(tmp_path):
    source = "int ncclCommInitAll() { return 1; } int main() { return !ncclCommInitAll(); }"
    program(tmp_path / "job", source)
    result = run("record", "-o", "tape", "--", "env", "./job", cwd=tmp_path)
    assert result.returncode == 0
    assert f"linked statically into {tmp_path.resolve() / 'job'}" in result.stderr
    assert verdict("explain", tmp_path / "tape")["outcome"] == "unknown"
