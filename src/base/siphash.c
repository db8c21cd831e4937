/*
 * SipHash-2-4, as Aumasson and Bernstein define it. See siphash.h.
 */
#include "postgres.h"

#include "base/bytes.h"
#include "base/siphash.h"

static inline uint64
rotate(uint64 word, int bits)
{
	return (word << bits) | (word >> (64 - bits));
}

static inline void
mix_twice(uint64 *v)
{
	for (int i = 0; i < 2; i++)
	{
		v[0] += v[1];
		v[2] += v[3];
		v[1] = rotate(v[1], 13) ^ v[0];
		v[3] = rotate(v[3], 16) ^ v[2];
		v[0] = rotate(v[0], 32) + v[3];
		v[2] += v[1];
		v[1] = rotate(v[1], 17) ^ v[2];
		v[3] = rotate(v[3], 21) ^ v[0];
		v[2] = rotate(v[2], 32);
	}
}

static inline void
absorb(uint64 *v, uint64 word)
{
	v[3] ^= word;
	mix_twice(v);
	v[0] ^= word;
}

static inline uint64
squeeze(uint64 *v)
{
	mix_twice(v);
	mix_twice(v);
	return v[0] ^ v[1] ^ v[2] ^ v[3];
}

void
wm_siphash(uint64 key0, uint64 key1, const char *data, Size length, uint64 digest[2])
{
	uint64 v[4] = {key0 ^ UINT64CONST(0x736f6d6570736575),
				   key1 ^ UINT64CONST(0x646f72616e646f6d) ^ 0xee,
				   key0 ^ UINT64CONST(0x6c7967656e657261), key1 ^ UINT64CONST(0x7465646279746573)};
	WmReader in = wm_reader(data, length);
	uint64 last = (uint64) length << 56;

	while (wm_remaining(&in) >= sizeof(uint64))
		absorb(v, wm_get_fixed64(&in));
	for (int shift = 0; in.at < in.end; shift += 8)
		last |= (uint64) (uint8) *in.at++ << shift;
	absorb(v, last);

	v[2] ^= 0xee;
	digest[0] = squeeze(v);
	v[1] ^= 0xdd;
	digest[1] = squeeze(v);
}
