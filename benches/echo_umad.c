/*
 * A libibumad for measuring CPU time: a send is one write() of the reply into a socket pair, and a
 * receive is one read(), after a poll() if it may wait. The rest of libibumad is the fake's.
 * With -DPIPE it is a pipe, which keeps no message borders and has the cheapest system calls.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <infiniband/umad.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { HEADER = 64, PACKET = HEADER + 256 };
static int write_ends[1024];

int umad_open_port(const char *name, int number)
{
	int ends[2];
	(void)name, (void)number;
#ifdef PIPE
	if (pipe2(ends, O_NONBLOCK) || fcntl(ends[0], F_SETPIPE_SZ, 256 << 10) < 0)
#else
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends))
#endif
		return -EIO;
	write_ends[ends[0]] = ends[1];
	return ends[0];
}

int umad_close_port(int port) { return close(write_ends[port]) | close(port); }
int umad_register(int port, int class, int version, uint8_t rmpp, long methods[16 / sizeof(long)]) { return (void)port, (void)class, (void)version, (void)rmpp, (void)methods, 0; }
int umad_unregister(int port, int agent) { return (void)port, (void)agent, 0; }

int umad_send(int port, int agent, void *umad, int length, int timeout_ms, int retries)
{
	uint8_t reply[PACKET];
	(void)agent, (void)length, (void)timeout_ms, (void)retries;
	memcpy(reply, umad, PACKET);
	reply[HEADER + 3] |= 0x80;
	return write(write_ends[port], reply, PACKET) == PACKET ? 0 : -EIO;
}

int umad_poll(int port, int timeout_ms)
{
	int ready = poll(&(struct pollfd){ port, POLLIN, 0 }, 1, timeout_ms);
	return ready > 0 ? 0 : ready ? -EIO : -ETIMEDOUT;
}

int umad_recv(int port, void *umad, int *length, int timeout_ms)
{
	int waited = timeout_ms ? umad_poll(port, timeout_ms) : 0;
	if (waited == -ETIMEDOUT)
		errno = ETIMEDOUT;
	if (waited)
		return waited;
	*length = PACKET - HEADER;
	return read(port, umad, PACKET) == PACKET ? 0 : -errno;
}
