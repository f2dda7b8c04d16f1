/* The layout of coroc's routines and stack maps, for a runtime in C. docs/routines.md says what it all means. */
#ifndef COROC_H
#define COROC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct coroc_routine coroc_routine;

enum coroc_status {
    COROC_YIELDED, COROC_PENDING, COROC_UNSTARTED, COROC_RUNNING, COROC_FINISHED, COROC_RETURNED, COROC_THREW,
    COROC_DELEGATED /* Another routine delegates to it. The root of its chain has the real status. */
};

enum coroc_command { COROC_SEND, COROC_THROW, COROC_CLOSE };

/* With any other link, a routine has no child. */
enum coroc_link { COROC_POLLS = 1, COROC_BORROWS, COROC_OWNS };

/* A suspend. Site 0 is none, and has no roots. */
typedef struct {
    const char *file; /* May be null. */
    uint32_t line, column;
    uint32_t references, owned; /* How many of each lie at `roots_offset`, in this order. */
} coroc_site;

/* One for each routine of the source. Offsets count from the handle. */
typedef struct {
    void (*run)(coroc_routine *root);
    bool (*detach)(coroc_routine *parent);
    const char *name;
    const coroc_site *sites;
    const uint32_t *error_references, *result_references; /* Offsets, up to a zero. */
    uint32_t roots_offset, error_size;
} coroc_table;

/* What a handle points to. Behind it lie the error, what is sent, the item and the result, each as a struct of its
   members that is aligned to at least 8. */
struct coroc_routine {
    void (*resume)(coroc_routine *); /* Only `coroc_step` may call this. */
    void (*destroy)(coroc_routine *);
    void *context; /* For the futures of a Rust host. */
    const coroc_table *table;
    coroc_routine *end, *parent, *child;
    uint32_t site;
    uint8_t status, command, link, closing;
};

/* Makes a routine ready for a step, and gives COROC_YIELDED. Otherwise gives COROC_RUNNING or COROC_FINISHED. */
static inline enum coroc_status coroc_claim(coroc_routine *routine) {
    if (routine->status == COROC_DELEGATED)
        return routine->table->detach(routine->parent) ? COROC_YIELDED : COROC_RUNNING;
    if (routine->status <= COROC_UNSTARTED) return COROC_YIELDED;
    return routine->status == COROC_RUNNING ? COROC_RUNNING : COROC_FINISHED;
}

/* Steps a routine that has been claimed, and has since been given its error or what it is sent. Gives the outcome. */
static inline enum coroc_status coroc_step(coroc_routine *routine, enum coroc_command command) {
    routine->context = NULL;
    routine->command = (uint8_t)command;
    routine->status = COROC_RUNNING;
    routine->table->run(routine);
    return (enum coroc_status)routine->status;
}

/* The routine that this one delegates to or waits for, or null: the next line of a backtrace. */
static inline coroc_routine *coroc_child(const coroc_routine *routine) {
    return routine->link >= COROC_POLLS && routine->link <= COROC_OWNS ? routine->child : NULL;
}

/* Shows `reference` the place of each reference in one frame, and `owned` each routine that it owns. Those have to be
   visited too. A chain can be very long, so put them on a work list. */
static inline void coroc_visit(coroc_routine *routine, void (*reference)(uint64_t *, void *),
                               void (*owned)(coroc_routine *, void *), void *state) {
    const coroc_table *table = routine->table;
    char *frame = (char *)routine;
    if (routine->status == COROC_THREW || routine->closing)
        for (const uint32_t *at = table->error_references; *at; at++) reference((uint64_t *)(frame + *at), state);
    if (routine->status == COROC_RETURNED)
        for (const uint32_t *at = table->result_references; *at; at++) reference((uint64_t *)(frame + *at), state);
    const coroc_site *site = &table->sites[routine->site];
    uint64_t *roots = (uint64_t *)(frame + table->roots_offset);
    for (uint32_t n = 0; n < site->references; n++) reference(&roots[n], state);
    for (uint32_t n = 0; n < site->owned; n++) owned(((coroc_routine **)roots)[site->references + n], state);
}

/* An object from coroc has one of these for each root of each call, in the section `coroc_stack_maps`. The linker marks
   the ends of that with `__start_coroc_stack_maps` and `__stop_coroc_stack_maps`. */
typedef struct {
    const void *return_address;
    uint32_t offset;     /* From the stack pointer at the call. */
    uint32_t is_routine; /* The word is the handle of a routine that the caller owns, and no reference. */
} coroc_stack_root;

#endif
