// Types, references, sequences and faults, as translated functions use them.
// NVRTC has no standard headers, so none is included.

#define BC_FN __device__ inline

namespace bc {

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

// A function that fails sets its `fault` to one of these. `FaultKind` has the same numbers.
enum { OVERFLOWED = 1, DIVIDED_BY_ZERO = 2, OUT_OF_BOUNDS = 3, PANIC = 4 };

BC_FN void require(int& fault, bool condition, int kind) {
  if (!condition) fault = kind;
}

// A batch's report is all ones until a thread fails. It then holds the first pass and row that did.
BC_FN void report_fault(u64* report, u32 pass, u32 row, int kind) {
  atomicMin(report, u64(pass) << 40 | u64(row) << 8 | u64(kind));
}
BC_FN bool failed_before(const u64* report, u32 pass) { return *report >> 40 < pass; }

struct Unit {};

template <class T, u64 N> struct Array {
  T items[N];
  __device__ T& operator[](u64 index) { return items[index]; }
  __device__ const T& operator[](u64 index) const { return items[index]; }
};

template <class T> struct Slice {
  T* items;
  u64 len;
  __device__ Slice(T* items, u64 len) : items(items), len(len) {}
  template <u64 N> __device__ Slice(Array<T, N>* array) : items(array->items), len(N) {}
  __device__ T& operator[](u64 index) const { return items[index]; }
};

// A Rust reference is a pointer or a `Slice`. This is what it points at, or else the value itself.
template <class T> BC_FN T&& place(T&& value) { return static_cast<T&&>(value); }
template <class T> BC_FN T& place(T* reference) { return *reference; }

// A reference to a reference is the reference itself, since neither can be assigned to.
template <class T> BC_FN T* borrow(T& value) { return &value; }
template <class T> BC_FN T* borrow(T*& reference) { return reference; }
template <class T> BC_FN Slice<T> borrow(Slice<T>& slice) { return slice; }

// A field or an item of `whole`, borrowed if that is.
template <class W, class T> BC_FN T part(const W& whole, T& it) { return it; }
template <class W, class T> BC_FN T part(const W& whole, const T& it) { return it; }
template <class W, class T> BC_FN T* part(W* whole, T& it) { return &it; }
template <class W, class T> BC_FN T* part(const Slice<W>& whole, T& it) { return &it; }

template <class T, u64 N> BC_FN u64 len(const Array<T, N>&) { return N; }
template <class T, u64 N> BC_FN u64 len(Array<T, N>*) { return N; }
template <class T> BC_FN u64 len(const Slice<T>& slice) { return slice.len; }
template <class S> BC_FN u64 m_len(int&, const S& sequence) { return len(sequence); }

BC_FN Unit check_index(int& fault, u64 len, u64 index) {
  require(fault, index < len, OUT_OF_BOUNDS);
  return Unit();
}

template <class T, u64 N> BC_FN void fill(Array<T, N>& array, T item) {
  for (u64 index = 0; index < N; ++index) array[index] = item;
}

template <class T, class U> BC_FN T like(T, U value) { return T(value); }

// Evenly spaced integers. It counts those after the present one, since a range may hold 2^64.
struct Steps {
  u64 at, stride, left;
  bool done;
  __device__ void advance() {
    done = left == 0;
    left -= 1;
    at += stride;
  }
};

template <class T> BC_FN Steps steps(T from, T to, bool is_closed) {
  return Steps{u64(from), 1, u64(to) - u64(from) - !is_closed, is_closed ? from > to : from >= to};
}

BC_FN Unit rev(int&, Steps& steps) {
  steps.at += steps.stride * steps.left;
  steps.stride = 0 - steps.stride;
  return Unit();
}

BC_FN Unit step_by(int& fault, Steps& steps, u64 step) {
  require(fault, step != 0, PANIC);
  steps.left /= step == 0 ? 1 : step;
  steps.stride *= step;
  return Unit();
}

}  // namespace bc
