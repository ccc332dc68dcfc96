/*
 * Lets a signal come between two instructions of libibmad, where no system call marks the place. The
 * processor's trap flag gives a SIGTRAP after each instruction. This is for x86-64 only.
 */
#include "runner.h"

#ifdef __x86_64__
#include <link.h>
#include <signal.h>
#include <ucontext.h>

enum { TRAP_FLAG = 0x100 };

static uintptr_t code_start, code_end;
static volatile int instructions_left;

static int find_code(struct dl_phdr_info *object, size_t size, void *function)
{
	(void)size;
	for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; segment++) {
		code_start = object->dlpi_addr + segment->p_vaddr;
		code_end = code_start + segment->p_memsz;
		if (segment->p_type == PT_LOAD && code_start <= (uintptr_t)function && (uintptr_t)function < code_end)
			return 1;
	}
	return 0;
}

/*
 * Handles each trap, and the SIGUSR1 by which start_stepping gets the flag set. Only libibmad's
 * instructions count, since no program may jump out of malloc or stdio with either library. SIGALRM
 * is blocked in here, so it arrives at the interrupted instruction.
 */
static void on_trap(int number, siginfo_t *details, void *context)
{
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
	uintptr_t next = registers[REG_RIP];
	(void)details;
	if (number == SIGTRAP && instructions_left && code_start <= next && next < code_end && !--instructions_left)
		raise(SIGALRM);
	registers[REG_EFL] = instructions_left ? registers[REG_EFL] | TRAP_FLAG : registers[REG_EFL] & ~TRAP_FLAG;
}

bool start_stepping(int instructions)
{
	struct sigaction action = { .sa_sigaction = on_trap, .sa_flags = SA_SIGINFO };
	sigset_t blocked;
	sigprocmask(SIG_BLOCK, NULL, &blocked);
	if (sigismember(&blocked, SIGALRM) || sigismember(&blocked, SIGTRAP))
		return false;
	sigfillset(&action.sa_mask);
	sigaction(SIGTRAP, &action, NULL);
	sigaction(SIGUSR1, &action, NULL);
	if (!dl_iterate_phdr(find_code, dlsym(RTLD_DEFAULT, "mad_rpc")))
		abort();
	instructions_left = instructions;
	/* raise() may block all signals for a moment, and a trap would then end the process. */
	kill(getpid(), SIGUSR1);
	return true;
}

bool stop_stepping(void)
{
	bool was_stepping = instructions_left;
	instructions_left = 0;
	return was_stepping;
}
#else
bool start_stepping(int instructions) { return (void)instructions, false; }
bool stop_stepping(void) { return false; }
#endif
