// The one program of a fixture's image. It prints its environment, and with an
// argument first knocks at two ports of a test host and says so on the console.
// It has no C library, so that a fixture holds nobody else's code.

static long call(long number, long a, long b, long c) {
	long result;
	__asm__ volatile("syscall" : "=a"(result) : "a"(number), "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
	return result;
}

enum { WRITE = 1, OPEN = 2, SOCKET = 41, CONNECT = 42, EXIT = 60, WRITE_ONLY = 1, AF_INET = 2, NONBLOCKING_STREAM = 04001 };

static void knock(int port) {
	unsigned char address[16] = {AF_INET, 0, port >> 8, port, 203, 0, 113, 10};
	call(CONNECT, call(SOCKET, AF_INET, NONBLOCKING_STREAM, 0), (long)address, sizeof address);
}

void show(long *stack) {
	long argc = stack[0];
	if (argc > 1) {
		knock(5432);
		knock(8080);
		call(WRITE, call(OPEN, (long)"/dev/console", WRITE_ONLY, 0), (long)"knocked\n", 8);
	}
	for (char **env = (char **)stack + argc + 2; *env; env++) {
		long length = 0;
		while ((*env)[length])
			length++;
		(*env)[length] = '\n';
		call(WRITE, 1, (long)*env, length + 1);
	}
	call(EXIT, 0, 0, 0);
}

__asm__(".globl _start\n_start: mov %rsp, %rdi\ncall show");
