// A Ruby extension that hears the GC's events from inside, and logs them with the figures that stood then.
#include <ruby/ruby.h>

#include <ruby/debug.h>
#include <stdio.h>

static const struct {
    rb_event_flag_t flag;
    const char *name;
} EVENTS[] = {
    {RUBY_INTERNAL_EVENT_GC_START, "start"},         {RUBY_INTERNAL_EVENT_GC_END_MARK, "end_mark"},
    {RUBY_INTERNAL_EVENT_GC_END_SWEEP, "end_sweep"}, {RUBY_INTERNAL_EVENT_GC_ENTER, "enter"},
    {RUBY_INTERNAL_EVENT_GC_EXIT, "exit"},
};

static FILE *log_file;
static VALUE stat_keys, info_keys, hooks;

static void write_value(VALUE value) {
    if (SYMBOL_P(value))
        fprintf(log_file, "%s\t", rb_id2name(SYM2ID(value)));
    else
        fprintf(log_file, "%ld\t", FIXNUM_P(value) ? FIX2LONG(value) : (long)RTEST(value));
}

// It must allocate no object.
static void hear(VALUE tracepoint, void *name) {
    fprintf(log_file, "%s\t0\t", (const char *)name);
    for (long index = 0; index < RARRAY_LEN(stat_keys); index++)
        fprintf(log_file, "%zu\t", rb_gc_stat(RARRAY_AREF(stat_keys, index)));
    for (long index = 0; index < RARRAY_LEN(info_keys); index++)
        write_value(rb_gc_latest_gc_info(RARRAY_AREF(info_keys, index)));
    fputc('\n', log_file);
}

static VALUE pinned(VALUE value) {
    rb_gc_register_mark_object(value);
    return value;
}

static VALUE listen_to_gc(VALUE self, VALUE path, VALUE stat, VALUE info) {
    stat_keys = pinned(stat), info_keys = pinned(info), hooks = pinned(rb_ary_new());
    log_file = fopen(StringValueCStr(path), "a");
    for (size_t index = 0; index < sizeof EVENTS / sizeof *EVENTS; index++) {
        VALUE hook = pinned(rb_tracepoint_new(0, EVENTS[index].flag, hear, (void *)EVENTS[index].name));
        rb_ary_push(hooks, hook);
        rb_tracepoint_enable(hook);
    }
    return Qnil;
}

static VALUE flush_log(VALUE self) { return INT2FIX(fflush(log_file)); }

// Makes a known number of calls of each operation.
static VALUE call_allocator(VALUE self, VALUE rounds) {
    static VALUE root = Qnil;
    for (long round = 0; round < FIX2LONG(rounds); round++) {
        void *first = ruby_xmalloc(100), *second = ruby_xmalloc2(10, 10), *third = ruby_xcalloc(10, 10);
        first = ruby_xrealloc2(ruby_xrealloc(ruby_xrealloc(first, 200), 300), 20, 20);
        ruby_xfree(first), ruby_xfree(second), ruby_xfree(third);
        rb_gc_register_address(&root);
        rb_gc_unregister_address(&root);
        // This one is not at Ruby's layer.
        void *volatile direct = calloc(1, 100);
        free(direct);
    }
    return Qnil;
}

void Init_liblistener(void) {
    rb_define_global_function("listen_to_gc", listen_to_gc, 3);
    rb_define_global_function("flush_log", flush_log, 0);
    rb_define_global_function("call_allocator", call_allocator, 1);
}
