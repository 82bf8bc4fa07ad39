// Linked over CUDA's two polling calls, these answer as they do once a kernel has broken the
// context. That tests the fatal path without faulting a real card.
enum { LAUNCH_FAILURE = 719 };

int broken_event_query(void *event) __asm__("__wrap_cudaEventQuery");
int broken_stream_query(void *stream) __asm__("__wrap_cudaStreamQuery");

int broken_event_query(void *event) {
    (void)event;
    return LAUNCH_FAILURE;
}

int broken_stream_query(void *stream) {
    return broken_event_query(stream);
}
