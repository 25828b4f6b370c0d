// The methods of `Rng`, draw for draw as in rng.rs. Its struct is generated, like any other.

namespace bc {

BC_FN u64 split_mix(u64 seed, u64 draw) {
  u64 z = seed + draw * 0x9e3779b97f4a7c15ULL;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ULL;
  z = (z ^ z >> 27) * 0x94d049bb133111ebULL;
  return z ^ z >> 31;
}

template <class Rng> BC_FN Rng seeded(int&, u64 seed) {
  u64 a = split_mix(seed, 1), b = split_mix(seed, 2);
  return Rng{{{u32(a), u32(a >> 32), u32(b), u32(b >> 32)}}};
}

BC_FN u32 rotated(u32 a, int n) { return a << n | a >> (32 - n); }

template <class Rng> BC_FN u32 m_u32(int&, Rng& rng) {
  u32 a = rng.state[0], b = rng.state[1], c = rng.state[2], d = rng.state[3];
  u32 ac = a ^ c, bd = b ^ d;
  rng.state = {{a ^ bd, b ^ ac, ac ^ b << 9, rotated(bd, 11)}};
  return rotated(a + d, 7) + a;
}

template <class Rng> BC_FN u64 m_u64(int& fault, Rng& rng) {
  u64 high = m_u32(fault, rng);
  return high << 32 | m_u32(fault, rng);
}

template <class Rng> BC_FN float m_f32(int& fault, Rng& rng) {
  return float(m_u32(fault, rng) >> 8) * (1.0f / (1 << 24));
}

template <class Rng> BC_FN double m_f64(int& fault, Rng& rng) {
  return double(m_u64(fault, rng) >> 11) * (1.0 / (1ULL << 53));
}

template <class Rng> BC_FN double m_normal(int& fault, Rng& rng) {
  double radius = ::sqrt(-2.0 * ::log(1.0 - m_f64(fault, rng)));
  return radius * ::cos(6.283185307179586 * m_f64(fault, rng));
}

}  // namespace bc
