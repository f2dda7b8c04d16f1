// Runs both versions of each program on the same inputs, and prints a line for the program: its seed, then `agrees` and
// how each run ended, or `differs` and how, or `invalid` if the plain version is at fault.

#define _GNU_SOURCE
#include <inttypes.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>

typedef uint64_t u64;

// program/memory.rs lays the memory out. The host may write to its first three areas.
enum { AREA_WORDS = 8, WRITABLE_WORDS = 3 * AREA_WORDS, INPUT_WORDS = 4 * AREA_WORDS, WORDS = 256 };
enum { WINDOW_WORDS = 4, PAGE = 4096, TAGS = 3, RUNS = 4, LOGGED_CALLS = 256, SECONDS_PER_PROGRAM = 5 };

// object.rs writes both tables, and ends each with null.
#define DEFAULT_HANDLER UINT64_MAX
#define TRAP (UINT64_MAX - 1)
extern struct site { char *function; u64 offset, key, value; } sites[];
extern struct pair { u64 (*entries[2])(u64 *); u64 seed; } pairs[];

_Alignas(16) u64 global[AREA_WORDS];
_Alignas(16) _Thread_local u64 per_thread[AREA_WORDS];
static u64 *memory;

enum ending { RETURNED, TRAPPED, SIGNALLED };
static const char *const ENDINGS[] = {"returned", "trapped", "signalled"};

static struct outcome {
    u64 ending, value;  // the result, the trap code, the signal, or the argument of `last_call`
    u64 calls, log[LOGGED_CALLS], history, frames, caught;
    u64 memory[WORDS + 2 * AREA_WORDS];
} now;

static sigjmp_buf stopped;
static u64 last_call = UINT64_MAX;

static u64 mix(u64 state, u64 word) {
    state = (state ^ word) * 0x9e3779b97f4a7c15 + 1;
    return state ^ state >> 29;
}

// Logs its argument and all the memory, and then changes some of that.
u64 note(u64 value) {
    if (now.calls == last_call) {
        now.value = value;
        siglongjmp(stopped, 1);
    }
    for (int i = 0; i < WORDS; i++) value = mix(value, memory[i]);
    for (int i = 0; i < AREA_WORDS; i++) value = mix(mix(value, global[i]), per_thread[i]);
    if (now.calls < LOGGED_CALLS) now.log[now.calls] = value;
    now.calls++;
    now.history = mix(now.history, value);
    memory[now.history % WRITABLE_WORDS] ^= value;
    return now.history;
}

// Logs what a pointer points at, and changes it.
u64 touch(u64 *window) {
    u64 value = 0;
    for (int i = 0; i < WINDOW_WORDS; i++) value = mix(value, window[i]);
    value = note(value);
    return window[value % WINDOW_WORDS] += value;
}

u64 launder(u64 value) { return value; }

// Overwrites the stack that a suspended coroutine has left.
void scramble(void) {
    char below[1024];
    memset(below, 0xa5, sizeof below);
    __asm__ volatile("" : : "r"(below) : "memory");
}

// `raise_tag(tag, payload)` throws to a handler of its own call. No frame lies between, so that is a return to another
// address, with the payloads in the two result registers.
struct payloads { u64 first, second; };
struct payloads redirect(u64 tag, u64 payload, char **return_address) {
    struct payloads payloads = {note(mix(tag, payload)), payload};
    if (tag >= TAGS) return payloads;
    for (struct site *site = sites; site->function; site++) {
        if (site->function + site->offset != *return_address) continue;
        if (site->key != tag && site->key != DEFAULT_HANDLER) continue;
        *return_address = site->function + site->value;
        now.caught++;
        return payloads;
    }
    __builtin_trap();
}

#ifdef __x86_64__
__asm__(".text; .globl raise_tag; raise_tag: mov %rsp, %rdx; jmp redirect");
#define PC(context) (context)->uc_mcontext.gregs[REG_RIP]
#else
__asm__(".text; .balign 4; .globl raise_tag; raise_tag:"
        "str x30, [sp, -16]!; mov x2, sp; bl redirect; ldr x30, [sp], 16; ret");
#define PC(context) (context)->uc_mcontext.pc
#endif

// Frames are never reused within a run, and hold rubbish before and after their lives.
static _Alignas(64) char arena[1 << 22];
static u64 arena_used;

void *coro_alloc(u64 size, u64 align) {
    u64 start = (arena_used + align - 1) / align * align;
    arena_used = start + size;
    if (arena_used > sizeof arena) __builtin_trap();
    now.frames++;
    return memset(arena + start, 0xcd, size);
}

void coro_free(void *frame, u64 size, u64 align) {
    (void)align;
    now.frames--;
    memset(frame, 0xdd, size);
}

static void stop(int signal, siginfo_t *info, void *context) {
    (void)info;
    char *pc = (char *)PC((ucontext_t *)context);
    now.ending = SIGNALLED;
    now.value = signal;
    // After a `debugtrap`, x86-64 points at the next instruction.
    for (struct site *site = sites; site->function && signal != SIGTRAP && signal != SIGVTALRM; site++) {
        if (site->key != TRAP || site->function + site->offset != pc) continue;
        now.ending = TRAPPED;
        now.value = site->value;
    }
    siglongjmp(stopped, 1);
}

// Random bits are poor floats and never zero, so most words are something else.
static u64 input(u64 bits) {
    union { u64 word; double wide; float narrow[2]; } number;
    switch (bits >> 60) {
    case 0: return bits & 1 ? UINT64_MAX : 0;
    case 1: return (u64)1 << bits % 64;
    case 2: return bits % 256;
    case 3: return -(bits % 16);
    case 4: return bits | 0x7ff000007f800000;  // NaNs with payloads
    case 5: case 6: case 7:
        number.wide = ((int)(bits % 4096) - 512) / 4.0;
        return number.word;
    case 8: case 9: case 10:
        number.narrow[0] = ((int)(bits % 4096) - 512) / 4.0f;
        number.narrow[1] = bits % 77;
        return number.word;
    default: return mix(bits, 0);
    }
}

static void run(u64 (*entry)(u64 *), u64 seed) {
    memset(&now, 0, sizeof now);
    memset(memory, 0, WORDS * sizeof *memory);
    for (int i = 0; i < INPUT_WORDS; i++) memory[i] = input(seed = mix(seed, i));
    for (int i = 0; i < AREA_WORDS; i++) per_thread[i] = ~(global[i] = input(seed = mix(seed, i)));
    arena_used = 0;
    if (sigsetjmp(stopped, 0)) now.frames = 0;  // a trap leaks them
    else now.value = entry(memory);
    memcpy(now.memory, memory, WORDS * sizeof *memory);
    memcpy(now.memory + WORDS, global, sizeof global);
    memcpy(now.memory + WORDS + AREA_WORDS, per_thread, sizeof per_thread);
}

static int differs(const char *what, u64 index, u64 plain, u64 marked) {
    if (plain != marked) printf(" differs in %s %" PRIu64 ": %#" PRIx64 ", not %#" PRIx64 ";", what, index, marked, plain);
    return plain != marked;
}

static int compare(const struct outcome *plain, int round) {
    int found = differs("the ending of run", round, plain->ending, now.ending);
    found |= differs("the result, trap code, signal or argument of run", round, plain->value, now.value);
    found |= differs("the unfreed frames of run", round, plain->frames, now.frames);
    found |= differs("the number of host calls of run", round, plain->calls, now.calls);
    int word = 0;
    while (word < WORDS + 2 * AREA_WORDS - 1 && plain->memory[word] == now.memory[word]) word++;
    found |= differs("the memory at", word * sizeof *memory, plain->memory[word], now.memory[word]);
    return found || differs("the host calls of run", round, plain->history, now.history);
}

// The host's answers spread a difference everywhere. So this runs both again, up to the first call that saw one.
static void narrow(const struct pair *pair, struct outcome *plain, int round) {
    u64 call = 0;
    while (call < LOGGED_CALLS && plain->log[call] == now.log[call]) call++;
    if (call == LOGGED_CALLS) return;
    printf(" up to host call %" PRIu64 " it", last_call = call);
    run(pair->entries[0], mix(pair->seed, round));
    *plain = now;
    run(pair->entries[1], mix(pair->seed, round));
    compare(plain, round);
    last_call = UINT64_MAX;
}

static void check(const struct pair *pair) {
    static struct outcome plain;
    u64 endings[RUNS], caught = 0;
    for (int round = 0; round < RUNS; round++) {
        run(pair->entries[0], mix(pair->seed, round));
        plain = now;
        if (plain.ending == SIGNALLED && plain.value != SIGTRAP) {
            printf(" invalid: the plain version gets signal %" PRIu64, plain.value);
            return;
        }
        run(pair->entries[1], mix(pair->seed, round));
        if (compare(&plain, round)) {
            narrow(pair, &plain, round);
            return;
        }
        endings[round] = plain.ending;
        caught += plain.caught;
    }
    printf(" agrees%s", caught ? " caught" : "");
    for (int round = 0; round < RUNS; round++) printf(" %s", ENDINGS[endings[round]]);
}

int main(void) {
    memory = mmap(0, 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED || mprotect(memory, PAGE, PROT_READ | PROT_WRITE)) return 1;
    static char signal_stack[1 << 17];
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, 0);
    struct sigaction action = {.sa_sigaction = stop, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
    for (const int *signal = (int[]){SIGILL, SIGFPE, SIGSEGV, SIGBUS, SIGTRAP, SIGVTALRM, 0}; *signal; signal++)
        sigaction(*signal, &action, 0);
    for (const struct pair *pair = pairs; pair->entries[0]; pair++) {
        setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_sec = SECONDS_PER_PROGRAM}, 0);
        printf("%" PRIu64, pair->seed);
        fflush(stdout);
        check(pair);
        putchar('\n');
    }
}
