// What CUDA gives a kernel without an include, for a kernel that is built for the host.
// Threads run one after another, so there is no shared memory and no barrier.

#include <stddef.h>

#define __device__
#define __global__

// Declared here, since <math.h> would take longer to compile than the kernel.
#define UNARY(name) double name(double); float name##f(float);
#define BINARY(name) double name(double, double); float name##f(float, float);
extern "C" {
UNARY(acos) UNARY(asin) UNARY(atan) UNARY(cbrt) UNARY(ceil) UNARY(cos) UNARY(cosh) UNARY(exp)
UNARY(exp2) UNARY(expm1) UNARY(fabs) UNARY(floor) UNARY(log) UNARY(log10) UNARY(log1p) UNARY(log2)
UNARY(round) UNARY(sin) UNARY(sinh) UNARY(sqrt) UNARY(tan) UNARY(tanh) UNARY(trunc)
BINARY(atan2) BINARY(copysign) BINARY(fmax) BINARY(fmin) BINARY(fmod) BINARY(hypot) BINARY(pow)
double fma(double, double, double);
float fmaf(float, float, float);
}

struct Dim { unsigned x, y, z; };
static thread_local Dim gridDim, blockDim, blockIdx, threadIdx;
static thread_local bool has_trapped;

static void __trap() { has_trapped = true; }
static void atomicMin(unsigned long long* at, unsigned long long it) { *at = it < *at ? it : *at; }
static int __popcll(unsigned long long a) { return __builtin_popcountll(a); }
static int __clzll(long long a) { return a ? __builtin_clzll(a) : 64; }
static long long __mul64hi(long long a, long long b) { return __int128(a) * b >> 64; }
static unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}
static float __uint_as_float(unsigned a) { return __builtin_bit_cast(float, a); }
static unsigned __float_as_uint(float a) { return __builtin_bit_cast(unsigned, a); }
static double __longlong_as_double(long long a) { return __builtin_bit_cast(double, a); }
static long long __double_as_longlong(double a) { return __builtin_bit_cast(long long, a); }

static Dim nth(Dim size, unsigned n) { return {n % size.x, n / size.x % size.y, n / size.x / size.y}; }

// Calls `thread` for each thread of a launch, the last first. Says whether one trapped.
extern "C" bool run_threads(Dim grid, Dim block, void (*thread)(void*), void* launch) {
  gridDim = grid, blockDim = block, has_trapped = false;
  for (unsigned b = grid.x * grid.y * grid.z; b-- > 0;) {
    blockIdx = nth(grid, b);
    for (unsigned t = block.x * block.y * block.z; t-- > 0;) {
      threadIdx = nth(block, t);
      thread(launch);
    }
  }
  return has_trapped;
}
