// What the sanitizers ask a program for. ASAN_OPTIONS, LSAN_OPTIONS and UBSAN_OPTIONS override it.
// A finding exits with 86, which no test takes for the program's own failure.
extern "C" {

/// Naming this makes the linker take the file, as the sanitizers have the other names too.
void megatrain_sanitizer_settings() {}

const char* __asan_default_options() { return "exitcode=86:allocator_may_return_null=1"; }
const char* __ubsan_default_options() { return "exitcode=86:print_stacktrace=1"; }
const char* __lsan_default_options() { return "print_suppressions=0"; }

/// Open MPI, what it uses, and HDF5 do not free all that they take. They have no frame pointers, so a trace of what
/// they take through asprintf ends there.
const char* __lsan_default_suppressions() {
  return "leak:libmpi.so\nleak:libopen-pal\nleak:libopen-rte\nleak:/mca_\nleak:libmca_\nleak:libpmix\nleak:libevent\n"
         "leak:hwloc\nleak:libhdf5\nleak:vasprintf\n";
}

/// Open MPI unloads its components before leaks are sought, which would leave theirs without a library's name.
int dlclose(void* /*library*/) { return 0; }
}
