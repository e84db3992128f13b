/* Uses each function for states. `decoder` must print the same line four times, and `denoiser` keep every frame. */
#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "decoder.h"
#include "denoiser.h"

static sofie_status feed(decoder_session *session, int64_t token, sofie_tensor *logits) {
    const size_t shape[] = {1, 1};
    const sofie_tensor tokens = {SOFIE_I64, 2, shape, &token};
    return decoder_run(session, &tokens, 1, logits, 1);
}

static void print_after(decoder_session *session, int64_t token) {
    sofie_tensor logits;
    assert(feed(session, token, &logits) == SOFIE_OK);
    for (int i = 0; i < 50; i++) printf("%f%c", ((const float *)logits.data)[i], i < 49 ? ' ' : '\n');
}

int main(void) {
    sofie_tensor value;
    decoder_session *session = decoder_create(), *copy = decoder_create();
    assert(decoder_reserve(session, 8) == SOFIE_OK && feed(session, 1, &value) == SOFIE_OK);
    assert(decoder_reset(session) == SOFIE_OK && feed(session, 2, &value) == SOFIE_OK);
    assert(feed(session, 977, &value) == SOFIE_ERROR_NODE);
    assert(!strcmp(decoder_state(session, 3)->name, "past_key_values.1.value") && !decoder_state(session, 4));
    for (size_t i = 0; i < 4; i++) {
        assert(decoder_get_state(session, i, &value) == SOFIE_OK && value.shape[2] == 1);
        assert(decoder_set_state(copy, i, &value) == SOFIE_OK);
    }
    assert(decoder_get_state(session, 4, &value) != SOFIE_OK && decoder_set_state(session, 0, NULL) != SOFIE_OK);
    assert(decoder_finish(session, &value, 1) == SOFIE_ERROR_SETUP && strstr(decoder_error(session), "--stream"));
    decoder_session *all[] = {session, decoder_clone(session), copy};
    for (int i = 0; i < 3; i++) print_after(all[i], 3);
    assert(decoder_truncate(session, 3) != SOFIE_OK && decoder_truncate(session, 1) == SOFIE_OK);
    print_after(session, 3);
    for (int i = 0; i < 3; i++) decoder_destroy(all[i]);

    const float samples[10] = {0};
    const size_t shape[] = {1, 1, 10};
    const sofie_tensor block = {SOFIE_F32, 3, shape, samples};
    denoiser_session *stream = denoiser_create();
    assert(denoiser_run(stream, &block, 1, &value, 1) == SOFIE_OK && value.shape[2] == 6);
    assert(denoiser_finish(stream, &value, 1) == SOFIE_OK && value.shape[2] == 4);
    denoiser_destroy(stream);
    return 0;
}
