// Rust's operators and integer methods, with its checks. Sums are taken unsigned, where C defines
// what wraps. Floats have overloads of their own, which C prefers to these templates.

namespace bc {

template <class T> struct Int {
  static constexpr bool is_signed = T(-1) < T(1);
  static constexpr u32 bits = sizeof(T) * 8;
  static constexpr u64 mask = ~0ULL >> (64 - bits);
  static constexpr T max = T(is_signed ? mask >> 1 : mask);
  static constexpr T min = T(~u64(max));
};

template <class T> struct Unsigned { typedef T type; };
template <> struct Unsigned<i8> { typedef u8 type; };
template <> struct Unsigned<i16> { typedef u16 type; };
template <> struct Unsigned<i32> { typedef u32 type; };
template <> struct Unsigned<i64> { typedef u64 type; };

template <class T> BC_FN bool is_negative(T a) { return Int<T>::is_signed && i64(a) < 0; }

#define BC_OPERATOR(name, Result, operator) \
  template <class T> BC_FN Result name(int&, T a, T b) { return Result(a operator b); }
BC_OPERATOR(eq, bool, ==)
BC_OPERATOR(ne, bool, !=)
BC_OPERATOR(lt, bool, <)
BC_OPERATOR(le, bool, <=)
BC_OPERATOR(gt, bool, >)
BC_OPERATOR(ge, bool, >=)
BC_OPERATOR(bit_and, T, &)
BC_OPERATOR(bit_or, T, |)
BC_OPERATOR(bit_xor, T, ^)
#undef BC_OPERATOR

template <class T> BC_FN T bit_not(int&, T a) { return T(~a); }
BC_FN bool bit_not(int&, bool a) { return !a; }

template <class T> BC_FN T m_wrapping_add(int&, T a, T b) { return T(u64(a) + u64(b)); }
template <class T> BC_FN T m_wrapping_sub(int&, T a, T b) { return T(u64(a) - u64(b)); }
template <class T> BC_FN T m_wrapping_mul(int&, T a, T b) { return T(u64(a) * u64(b)); }
template <class T> BC_FN T m_wrapping_neg(int&, T a) { return T(0 - u64(a)); }
template <class T> BC_FN T m_wrapping_shl(int&, T a, u32 n) { return T(u64(a) << n % Int<T>::bits); }
template <class T> BC_FN T m_wrapping_shr(int&, T a, u32 n) { return T(a >> n % Int<T>::bits); }

template <class T> BC_FN T add(int& fault, T a, T b) {
  T sum = m_wrapping_add(fault, a, b);
  require(fault, (sum < a) == is_negative(b), OVERFLOWED);
  return sum;
}

template <class T> BC_FN T sub(int& fault, T a, T b) {
  T difference = m_wrapping_sub(fault, a, b);
  require(fault, (difference > a) == is_negative(b), OVERFLOWED);
  return difference;
}

template <class T> BC_FN T mul(int& fault, T a, T b) {
  u64 low = u64(a) * u64(b);
  bool fits = sizeof(T) < 8       ? u64(T(low)) == low
              : Int<T>::is_signed ? __mul64hi(i64(a), i64(b)) == i64(low) >> 63
                                  : __umul64hi(u64(a), u64(b)) == 0;
  require(fault, fits, OVERFLOWED);
  return T(low);
}

template <class T> BC_FN T neg(int& fault, T a) { return sub(fault, T(0), a); }

template <class T> BC_FN bool can_divide(int& fault, T a, T b) {
  require(fault, b != 0, DIVIDED_BY_ZERO);
  require(fault, !(Int<T>::is_signed && a == Int<T>::min && b == T(-1)), OVERFLOWED);
  return !fault;
}

template <class T> BC_FN T div(int& fault, T a, T b) { return can_divide(fault, a, b) ? T(a / b) : a; }
template <class T> BC_FN T rem(int& fault, T a, T b) { return can_divide(fault, a, b) ? T(a % b) : a; }

template <class T> BC_FN T m_div_euclid(int& fault, T a, T b) {
  if (!can_divide(fault, a, b)) return a;
  return T(a / b) - T(is_negative(T(a % b)) ? (b > 0 ? 1 : -1) : 0);
}

template <class T> BC_FN T m_rem_euclid(int& fault, T a, T b) {
  T r = rem(fault, a, b);
  return !is_negative(r) ? r : b > 0 ? m_wrapping_add(fault, r, b) : m_wrapping_sub(fault, r, b);
}

template <class T> BC_FN bool m_is_multiple_of(int&, T a, T b) { return (b == 0 ? a : a % b) == 0; }

template <class T, class N> BC_FN T shl(int& fault, T a, N n) {
  require(fault, u64(n) < Int<T>::bits, OVERFLOWED);
  return m_wrapping_shl(fault, a, u32(n));
}

template <class T, class N> BC_FN T shr(int& fault, T a, N n) {
  require(fault, u64(n) < Int<T>::bits, OVERFLOWED);
  return m_wrapping_shr(fault, a, u32(n));
}

template <class T> BC_FN T m_rotate_left(int& fault, T a, u32 n) {
  typename Unsigned<T>::type bits = a;
  return T(m_wrapping_shl(fault, bits, n) | m_wrapping_shr(fault, bits, 0 - n));
}

template <class T> BC_FN T m_rotate_right(int& fault, T a, u32 n) {
  return m_rotate_left(fault, a, 0 - n);
}

template <class T> BC_FN u32 m_count_ones(int&, T a) { return __popcll(u64(a) & Int<T>::mask); }

template <class T> BC_FN u32 m_leading_zeros(int&, T a) {
  return __clzll(i64(u64(a) & Int<T>::mask)) - (64 - Int<T>::bits);
}

template <class T> BC_FN u32 m_trailing_zeros(int& fault, T a) {
  return m_count_ones(fault, T(~u64(a) & (u64(a) - 1)));
}

template <class T> BC_FN T m_abs(int& fault, T a) { return is_negative(a) ? neg(fault, a) : a; }
template <class T> BC_FN T m_signum(int&, T a) { return T(is_negative(a) ? -1 : a != 0); }
template <class T> BC_FN T m_min(int&, T a, T b) { return b < a ? b : a; }
template <class T> BC_FN T m_max(int&, T a, T b) { return b < a ? a : b; }

template <class T> BC_FN typename Unsigned<T>::type m_abs_diff(int& fault, T a, T b) {
  return a < b ? m_wrapping_sub(fault, b, a) : m_wrapping_sub(fault, a, b);
}

// This one serves floats too.
template <class T> BC_FN T m_clamp(int& fault, T a, T least, T most) {
  require(fault, least <= most, PANIC);
  return a < least ? least : a > most ? most : a;
}

template <class T> BC_FN T m_pow(int& fault, T base, u32 exponent) {
  T power = 1;
  for (; exponent != 0 && !fault; exponent /= 2) {
    if (exponent % 2 == 1) power = mul(fault, power, base);
    if (exponent > 1) base = mul(fault, base, base);
  }
  return power;
}

template <class T> BC_FN T saturated(int overflowed, T exact, bool is_below) {
  return !overflowed ? exact : is_below ? T(Int<T>::min) : T(Int<T>::max);
}

template <class T> BC_FN T m_saturating_add(int&, T a, T b) {
  int overflowed = 0;
  T exact = add(overflowed, a, b);
  return saturated(overflowed, exact, is_negative(b));
}

template <class T> BC_FN T m_saturating_sub(int&, T a, T b) {
  int overflowed = 0;
  T exact = sub(overflowed, a, b);
  return saturated(overflowed, exact, !is_negative(b));
}

template <class T> BC_FN T m_saturating_mul(int&, T a, T b) {
  int overflowed = 0;
  T exact = mul(overflowed, a, b);
  return saturated(overflowed, exact, is_negative(a) != is_negative(b));
}

// Rust's `as`. From a float to an integer it saturates, and NaN is 0.
template <class To, class From> struct Cast {
  static __device__ To of(From a) { return To(a); }
};

template <class To, class Float> BC_FN To truncated(Float a) {
  // Both limits are exact, or else rounded up to a power of two.
  if (a <= Float(Int<To>::min)) return Int<To>::min;
  if (a >= Float(Int<To>::max)) return Int<To>::max;
  return a == a ? To(a) : To(0);
}

#define BC_CAST(To, From, expression) \
  struct Cast<To, From> { static __device__ To of(From a) { return expression; } };
template <class To> BC_CAST(To, float, truncated<To>(a))
template <class To> BC_CAST(To, double, truncated<To>(a))
template <> BC_CAST(float, float, a)
template <> BC_CAST(float, double, float(a))
template <> BC_CAST(double, float, double(a))
template <> BC_CAST(double, double, a)
#undef BC_CAST

template <class To, class From> BC_FN To cast(From a) { return Cast<To, From>::of(a); }
template <class To, class From> BC_FN To from(int&, From a) { return To(a); }

}  // namespace bc
