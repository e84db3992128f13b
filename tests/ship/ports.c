/* Sends every kind of value through the C interface of the model `ports`, from several threads at once. */
#include <assert.h>
#include <pthread.h>
#include <string.h>

#include "ports.h"

static void *use_a_session(void *unused) {
    int64_t ids[] = {3, -4};
    const sofie_string words[] = {{"na\0\xc3\xaf", 5}, {NULL, 0}};
    const int32_t numbers[] = {7, 8, 9};
    const double pair[] = {1, 2};
    const size_t one = 1, two = 2;
    const sofie_tensor list[] = {{SOFIE_I32, 1, &two, numbers}, {SOFIE_I32, 1, &one, numbers + 2}};
    sofie_tensor in[ports_INPUTS] = {
        {SOFIE_I64, 1, &two, ids}, {SOFIE_STRING, 1, &two, words}, {SOFIE_SEQUENCE, 1, &two, list}, {SOFIE_ABSENT, 0, 0, 0}};
    sofie_tensor out[ports_OUTPUTS];

    ports_session *session = ports_create();
    assert(!strcmp(ports_output(session, 0)->name, "rows") && ports_output(session, 0)->type == SOFIE_F32);
    assert(ports_output(session, 0)->shape[0] == -1 && ports_output(session, 0)->shape[1] == 3);
    assert(ports_input(session, 2)->is_sequence && ports_input(session, 3)->is_optional && !ports_input(session, 4));
    assert(ports_set_threads(session, 0) == SOFIE_ERROR_SETUP && ports_set_threads(session, 2) == SOFIE_OK);

    for (int turn = 0; turn < 20; turn++) {
        ids[0] = 4;
        assert(ports_run(session, in, 4, out, 4) == SOFIE_ERROR_NODE && out[0].type == SOFIE_ABSENT);
        assert(strstr(ports_error(session), "lookup") && strstr(ports_error(session), "index 4"));
        ids[0] = 3;
        assert(ports_run(session, in, 3, out, 4) == SOFIE_ERROR_INPUT);
        const sofie_tensor with_constant[] = {in[0], in[1], in[2], in[3], {SOFIE_I64, 0, NULL, ids}};
        assert(ports_run(session, with_constant, 5, out, 4) == SOFIE_ERROR_INPUT);
        assert(strstr(ports_error(session), "\"zero\" has a default") && strstr(ports_error(session), "--feed"));
        assert(ports_run(session, in, 4, out, 3) == SOFIE_ERROR_INPUT);
        assert(ports_run(session, NULL, 4, out, 4) == SOFIE_ERROR_INPUT);
        assert(ports_run(session, in, 4, NULL, 4) == SOFIE_ERROR_INPUT);

        in[3] = (sofie_tensor){turn % 2 ? SOFIE_F64 : SOFIE_ABSENT, 1, &two, pair};
        assert(ports_run(session, in, 4, out, 4) == SOFIE_OK && !*ports_error(session));
        const float rows[] = {2.25f, 2.5f, 2.75f, 0, 0.25f, 0.5f};
        assert(out[0].rank == 2 && out[0].shape[0] == 2 && !memcmp(out[0].data, rows, sizeof rows));
        const sofie_string *doubled = out[1].data;
        assert(doubled[0].length == 10 && !memcmp(doubled[0].bytes + 5, words[0].bytes, 5) && doubled[1].length == 0);
        const sofie_tensor *longer = out[2].data;
        assert(out[2].type == SOFIE_SEQUENCE && out[2].shape[0] == 3 && longer[2].shape[0] == 2);
        assert(!memcmp(longer[2].data, numbers, 2 * sizeof *numbers));
        assert(out[3].type == SOFIE_BOOL && *(const bool *)out[3].data == turn % 2);
    }

    /* The strings and the sequence of one run are inputs of the next. */
    in[1] = out[1];
    in[2] = out[2];
    assert(ports_run(session, in, 4, out, 4) == SOFIE_OK && out[2].shape[0] == 4);
    assert(((const sofie_string *)out[1].data)[0].length == 20);
    ports_destroy(session);
    return unused;
}

int main(void) {
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) assert(!pthread_create(&threads[i], NULL, use_a_session, NULL));
    for (int i = 0; i < 3; i++) assert(!pthread_join(threads[i], NULL));
    assert(ports_run(NULL, NULL, 0, NULL, 0) == SOFIE_ERROR_INPUT && strstr(ports_error(NULL), "null"));
    ports_destroy(NULL);
    return 0;
}
