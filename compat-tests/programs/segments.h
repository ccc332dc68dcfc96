/* A peer on the fake libibumad that sends a table by RMPP, and never repeats a segment. */
#ifndef SEGMENTS_H
#define SEGMENTS_H

#include "check.h"

#include "fake_umad.h"

/*
 * Answers a request with the first of `count` segments, and an ACK with the segments that its
 * window allows. The first segment states `length` as the payload length, and the last segment is
 * full.
 */
static inline void send_segments(const struct fake_packet *sent, int count, uint32_t length)
{
	uint8_t mad[256];
	bool is_request = !(sent->mad[26] & IB_RMPP_FLAG_ACTIVE);
	if (!is_request && sent->mad[25] != IB_RMPP_TYPE_ACK)
		return;
	fake_response(sent, mad, 0);
	int acked = is_request ? 0 : mad_get_field(mad, 0, IB_SA_RMPP_SEGNUM_F), window = is_request ? 1 : mad_get_field(mad, 0, IB_SA_RMPP_NEWWIN_F);
	for (int segment = acked + 1; segment <= window && segment <= count; segment++) {
		int flags = IB_RMPP_FLAG_ACTIVE | (segment == 1) * IB_RMPP_FLAG_FIRST | (segment == count) * IB_RMPP_FLAG_LAST;
		memcpy(mad + 24, (uint8_t[]){ 1, IB_RMPP_TYPE_DATA, 0xf8 | flags, 0 }, 4);
		mad_set_field(mad, 0, IB_SA_RMPP_SEGNUM_F, segment);
		mad_set_field(mad, 0, IB_SA_RMPP_LEN_F, segment == count ? 220 : segment == 1 ? length : 0);
		fake_reply(sent, mad, 256, 0);
	}
}

#endif
