/* Preloaded in the guest, lets stock tools run on Soft-RoCE, which has no LIDs, no QP0 and no subnet manager. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <infiniband/umad.h>
#include <string.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

int umad_send(int port, int agent, void *umad, int length, int timeout_ms, int retries)
{
	ib_mad_addr_t *to = umad_get_mad_addr(umad);
	memcpy(to->gid, (uint8_t[16]){ 0xfe, 0x80, [11] = 0xff, 0xfe, [15] = ntohs(to->lid) }, 16);
	to->grh_present = 1;
	to->hop_limit = 64;
	return REAL(umad_send)(port, agent, umad, length, timeout_ms, retries);
}

int umad_recv(int port, void *umad, int *length, int timeout_ms)
{
	int agent = REAL(umad_recv)(port, umad, length, timeout_ms);
	umad_get_mad_addr(umad)->lid = htons(umad_get_mad_addr(umad)->gid[15]);
	return agent;
}

int umad_register(int port, int class, int version, uint8_t rmpp_version, long methods[16 / sizeof(long)])
{
	return REAL(umad_register)(port, class % 0x80 == 1 ? 0x0a : class, version, rmpp_version, methods);
}

int umad_get_port(const char *device, int number, umad_port_t *port)
{
	int result = REAL(umad_get_port)(device, number, port);
	port->sm_lid = 2;
	return result;
}
