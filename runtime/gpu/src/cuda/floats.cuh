// Rust's operators and methods for `f32` and `f64`.

namespace bc {

BC_FN float m_from_bits(int&, u32 bits) { return __uint_as_float(bits); }
BC_FN double m_from_bits(int&, u64 bits) { return __longlong_as_double(i64(bits)); }
BC_FN u32 m_to_bits(int&, float a) { return __float_as_uint(a); }
BC_FN u64 m_to_bits(int&, double a) { return u64(__double_as_longlong(a)); }

// A method that C has too, as `function` and as `functionf`.
#define BC_UNARY(name, function)                                \
  BC_FN float name(int&, float a) { return ::function##f(a); }  \
  BC_FN double name(int&, double a) { return ::function(a); }
#define BC_BINARY(name, function)                                           \
  BC_FN float name(int&, float a, float b) { return ::function##f(a, b); }  \
  BC_FN double name(int&, double a, double b) { return ::function(a, b); }

BC_UNARY(m_abs, fabs)
BC_UNARY(m_acos, acos)
BC_UNARY(m_asin, asin)
BC_UNARY(m_atan, atan)
BC_UNARY(m_cbrt, cbrt)
BC_UNARY(m_ceil, ceil)
BC_UNARY(m_cos, cos)
BC_UNARY(m_cosh, cosh)
BC_UNARY(m_exp, exp)
BC_UNARY(m_exp2, exp2)
BC_UNARY(m_exp_m1, expm1)
BC_UNARY(m_floor, floor)
BC_UNARY(m_ln, log)
BC_UNARY(m_ln_1p, log1p)
BC_UNARY(m_log10, log10)
BC_UNARY(m_log2, log2)
BC_UNARY(m_round, round)
BC_UNARY(m_sin, sin)
BC_UNARY(m_sinh, sinh)
BC_UNARY(m_sqrt, sqrt)
BC_UNARY(m_tan, tan)
BC_UNARY(m_tanh, tanh)
BC_UNARY(m_trunc, trunc)
BC_BINARY(m_atan2, atan2)
BC_BINARY(m_copysign, copysign)
BC_BINARY(m_hypot, hypot)
BC_BINARY(m_max, fmax)
BC_BINARY(m_min, fmin)
BC_BINARY(m_powf, pow)
BC_BINARY(rem, fmod)
#undef BC_UNARY
#undef BC_BINARY

BC_FN float m_mul_add(int&, float a, float b, float c) { return ::fmaf(a, b, c); }
BC_FN double m_mul_add(int&, double a, double b, double c) { return ::fma(a, b, c); }

#define BC_FLOAT(T)                                                                       \
  BC_FN T add(int&, T a, T b) { return a + b; }                                           \
  BC_FN T sub(int&, T a, T b) { return a - b; }                                           \
  BC_FN T mul(int&, T a, T b) { return a * b; }                                           \
  BC_FN T div(int&, T a, T b) { return a / b; }                                           \
  BC_FN T neg(int&, T a) { return -a; }                                                   \
  BC_FN T m_recip(int&, T a) { return 1 / a; }                                            \
  BC_FN T m_fract(int& fault, T a) { return a - m_trunc(fault, a); }                      \
  BC_FN T m_signum(int& fault, T a) { return a == a ? m_copysign(fault, T(1), a) : a; }   \
  BC_FN bool m_is_nan(int&, T a) { return a != a; }                                       \
  BC_FN bool m_is_finite(int&, T a) { return a - a == 0; }                                \
  BC_FN bool m_is_infinite(int&, T a) { return a == a && a - a != 0; }                    \
  BC_FN T m_rem_euclid(int& fault, T a, T b) {                                            \
    T r = rem(fault, a, b);                                                               \
    return r < 0 ? r + m_abs(fault, b) : r;                                               \
  }                                                                                       \
  BC_FN T m_div_euclid(int& fault, T a, T b) {                                            \
    T q = m_trunc(fault, a / b);                                                          \
    return rem(fault, a, b) < 0 ? (b > 0 ? q - 1 : q + 1) : q;                            \
  }                                                                                       \
  BC_FN T m_powi(int&, T base, i32 exponent) {                                            \
    T power = 1;                                                                          \
    for (i32 left = exponent; left != 0; left /= 2, base *= base) {                       \
      if (left % 2 != 0) power *= base;                                                   \
    }                                                                                     \
    return exponent < 0 ? 1 / power : power;                                              \
  }
BC_FLOAT(float)
BC_FLOAT(double)
#undef BC_FLOAT

}  // namespace bc
