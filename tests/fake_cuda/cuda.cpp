// A stand-in for both the CUDA driver and NVRTC, which builds kernels for the host and runs them.
//
// It is strict where a real device is only sometimes so: a stream does nothing until it is waited
// for, new memory is not zero, and a call fails without a current context or outside its memory.
//
// FAKE_CUDA_DIR takes each kernel's source, and a log of copies. FAKE_CUDA_MEMORY limits the device.

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace {

enum { OK = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_CONTEXT = 201, NOT_FOUND = 500 };
enum { LAUNCH_FAILED = 719, COMPILATION_FAILED = 6, BUILTIN_FAILED = 7 };

struct Dim { unsigned x, y, z; };
using Stream = std::vector<std::function<void()>>;
using Allocations = std::map<const char*, size_t>;

struct Function {
  void (*kernel)(void*, void*, unsigned, void*, size_t, void*, unsigned);
  bool (*run_threads)(Dim, Dim, void (*)(void*), void*);
};

struct Program { std::string source, image, log; };

std::mutex mutex;
Allocations device, pinned;
std::atomic<int> lasting_error, programs;
thread_local bool has_context;

#define ENTER()                           \
  if (!has_context) return INVALID_CONTEXT; \
  if (lasting_error) return lasting_error

std::string path(const std::string& name) { return getenv("FAKE_CUDA_DIR") + ("/" + name); }

void record(const char* what, size_t amount) {
  std::lock_guard lock(mutex);
  std::ofstream(path("log"), std::ios::app) << what << ' ' << amount << '\n';
}

bool holds(const Allocations& all, const char* start, size_t len) {
  std::lock_guard lock(mutex);
  auto after = all.upper_bound(start);
  return after != all.begin() && (--after, start + len <= after->first + after->second);
}

int allocate(Allocations& all, char** start, size_t len, const char* limit) {
  ENTER();
  std::lock_guard lock(mutex);
  size_t total = len;
  for (auto& it : all) total += it.second;
  if (len == 0) return INVALID_VALUE;
  if (limit && total > std::stoull(limit)) return OUT_OF_MEMORY;
  *start = static_cast<char*>(memset(aligned_alloc(256, (len + 255) / 256 * 256), 0xa5, len));
  all[*start] = len;
  return OK;
}

int release(Allocations& all, char* start) {
  ENTER();
  std::lock_guard lock(mutex);
  if (!all.erase(start)) abort();
  free(start);
  return OK;
}

// Queues work on a stretch of device memory, which has to be there both now and when it runs.
int queue(Stream* stream, const char* start, size_t len, std::function<void()> work) {
  ENTER();
  if (!holds(device, start, len)) return INVALID_VALUE;
  stream->push_back([=] { holds(device, start, len) ? work() : abort(); });
  return OK;
}

int size_of(const std::string& text, size_t* len) { return *len = text.size() + 1, OK; }
int copy_of(const std::string& text, char* to) { return strcpy(to, text.c_str()), OK; }

}  // namespace

extern "C" {

int cuInit(unsigned) { return OK; }
int cuDriverGetVersion(int* version) { return *version = 12040, OK; }
int cuDeviceGet(int* handle, int) { return *handle = 0, OK; }
int cuDeviceGetName(char* name, int, int) { return copy_of("Fake GPU", name); }
int cuDeviceGetAttribute(int* value, int which, int) { return *value = which == 75 ? 9 : 0, OK; }
int cuDevicePrimaryCtxRetain(void** context, int) { return *context = &mutex, OK; }
int cuCtxSetCurrent(void* context) { return has_context = context == &mutex, OK; }
int cuGetErrorString(int, const char** text) { return *text = "a fake failure", OK; }

int cuCtxSynchronize() {
  ENTER();
  return OK;
}

int cuMemAlloc_v2(char** start, size_t len) {
  return allocate(device, start, len, getenv("FAKE_CUDA_MEMORY"));
}
int cuMemHostAlloc(char** start, size_t len, unsigned) { return allocate(pinned, start, len, 0); }
int cuMemFree_v2(char* start) { return release(device, start); }
int cuMemFreeHost(char* start) { return release(pinned, start); }

int cuStreamCreate(Stream** stream, unsigned) {
  ENTER();
  return *stream = new Stream, OK;
}

int cuStreamSynchronize(Stream* stream) {
  ENTER();
  for (auto& work : *stream) work();
  stream->clear();
  return lasting_error;
}

int cuStreamDestroy_v2(Stream* stream) {
  int outcome = cuStreamSynchronize(stream);
  delete stream;
  return outcome;
}

int cuMemcpyHtoDAsync_v2(char* to, const char* from, size_t len, Stream* stream) {
  record(holds(pinned, from, len) ? "upload" : "unpinned-upload", len);
  return queue(stream, to, len, [=] { memcpy(to, from, len); });
}

int cuMemcpyDtoHAsync_v2(char* to, const char* from, size_t len, Stream* stream) {
  record(holds(pinned, to, len) ? "download" : "unpinned-download", len);
  return queue(stream, from, len, [=] { memcpy(to, from, len); });
}

int cuMemsetD8Async(char* to, unsigned char byte, size_t len, Stream* stream) {
  return queue(stream, to, len, [=] { memset(to, byte, len); });
}

int cuModuleLoadData(void** module, const char* image) {
  ENTER();
  return (*module = dlopen(image, RTLD_NOW)) ? OK : INVALID_VALUE;
}

int cuModuleGetFunction(Function** function, void* module, const char* name) {
  ENTER();
  *function = new Function{decltype(Function::kernel)(dlsym(module, name)),
                           decltype(Function::run_threads)(dlsym(module, "run_threads"))};
  return (*function)->kernel ? OK : NOT_FOUND;
}

int cuLaunchKernel(Function* function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                   unsigned by, unsigned bz, unsigned, Stream* stream, void** with, void**) {
  if (gx * gy * gz == 0 || bx * by * bz == 0 || bx * by * bz > 1024) return INVALID_VALUE;
  auto address = [&](int index) { return *static_cast<char**>(with[index]); };
  auto number = [&](int index) { return *static_cast<unsigned*>(with[index]); };
  auto thread = std::bind(function->kernel, address(0), address(1), number(2), address(3),
                          *static_cast<size_t*>(with[4]), address(5), number(6));
  return queue(stream, address(0), 1, [=]() mutable {
    auto call = [](void* it) { (*static_cast<decltype(thread)*>(it))(); };
    if (function->run_threads({gx, gy, gz}, {bx, by, bz}, call, &thread))
      lasting_error = LAUNCH_FAILED;
  });
}

int nvrtcVersion(int* major, int* minor) { return *major = 12, *minor = 0, OK; }
int nvrtcGetNumSupportedArchs(int* count) { return *count = 1, OK; }
int nvrtcGetSupportedArchs(int* all) { return *all = 90, OK; }

int nvrtcCreateProgram(Program** program, const char* source, const char*, int, void*, void*) {
  return *program = new Program{source, "", ""}, OK;
}

// The image is the path of a shared library. Undefined behaviour in it ends the process.
int nvrtcCompileProgram(Program* program, int, const char**) {
  // As pip's NVRTC 13.0 does, it leaves the search for its other half to the loader.
  if (!dlopen("libnvrtc-builtins.so.12.0", RTLD_NOW))
    return program->log = "failed to open libnvrtc-builtins.so.12.0", BUILTIN_FAILED;
  std::string stem = path(std::to_string(getpid()) + "-" + std::to_string(programs++));
  std::ofstream(stem + ".cu") << program->source;
  program->image = stem + ".so";
  record("compile", program->source.size());
  std::string command =
      "c++ -std=c++17 -O1 -shared -fPIC -w -fno-gnu-unique -Wl,-Bsymbolic -ffp-contract=off "
      "-fno-strict-aliasing -fsanitize=undefined,float-cast-overflow "
      "-fsanitize-undefined-trap-on-error -include '" DEVICE_HEADER "' -x c++ '" +
      stem + ".cu' -o '" + program->image + "' 2>'" + stem + ".log'";
  if (system(command.c_str()) == 0) return OK;
  std::getline(std::ifstream(stem + ".log"), program->log, '\0');
  rename((stem + ".cu").c_str(), (stem + ".refused").c_str());
  return COMPILATION_FAILED;
}

int nvrtcGetProgramLogSize(Program* program, size_t* len) { return size_of(program->log, len); }
int nvrtcGetProgramLog(Program* program, char* to) { return copy_of(program->log, to); }
int nvrtcGetCUBINSize(Program* program, size_t* len) { return size_of(program->image, len); }
int nvrtcGetCUBIN(Program* program, char* to) { return copy_of(program->image, to); }
int nvrtcGetPTXSize(Program* program, size_t* len) { return size_of(program->image, len); }
int nvrtcGetPTX(Program* program, char* to) { return copy_of(program->image, to); }
int nvrtcDestroyProgram(Program** program) { return delete *program, OK; }

}  // extern "C"
