// libgomp is not instrumented, so ThreadSanitizer cannot see that a parallel region starts after
// what came before it and ends before what follows. The linker puts this around each region to
// state those two facts and no others: threads of one region that race are still caught.

// Named here because each compiler keeps these declarations in a place of its own.
void happens_before(void *event) __asm__("__tsan_release");
void happens_after(void *event) __asm__("__tsan_acquire");

typedef void Parallel(void (*body)(void *), void *data, unsigned threads, unsigned flags);
Parallel plain_parallel __asm__("__real_GOMP_parallel");
Parallel ordered_parallel __asm__("__wrap_GOMP_parallel");

typedef struct {
    void (*body)(void *);
    void *data;
    char start, end; // events, known by their addresses
} Region;

static void run_body(void *context) {
    Region *region = context;
    happens_after(&region->start);
    region->body(region->data);
    happens_before(&region->end);
}

void ordered_parallel(void (*body)(void *), void *data, unsigned threads, unsigned flags) {
    Region region = {.body = body, .data = data};
    happens_before(&region.start);
    plain_parallel(run_body, &region, threads, flags);
    happens_after(&region.end);
}
