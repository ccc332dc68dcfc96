/* The calls of MADX_1.1, until the header has them. */
#ifndef MADX_OMNI_PATH
#define MADX_OMNI_PATH 0x1000
#define MADX_TIMEOUT_MS 7
#define MADX_TRIES 8
#define MADX_INTERRUPTIBLE 9
#define MADX_LINK_INFINIBAND 1
#define MADX_LINK_ETHERNET 2
#define MADX_LINK_OMNI_PATH 3
__attribute__((weak)) size_t madx_queue_pending(const struct madx_queue *queue);
__attribute__((weak)) int madx_queue_cancel(struct madx_queue *queue);
__attribute__((weak)) int madx_queue_sa(struct madx_queue *, const ib_portid_t *, unsigned, uint64_t, const void *, size_t, uint64_t, uint64_t);
__attribute__((weak)) int madx_queue_reset(struct madx_queue *, const ib_portid_t *, int, unsigned, unsigned, uint64_t);
__attribute__((weak)) int madx_port_link(const struct ibmad_port *port);
#endif
