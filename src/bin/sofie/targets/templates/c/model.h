// The model @NAME@, compiled by sofie @VERSION@. Link with lib@NAME@.
//
@PORTS@

#ifndef SOFIE_MODEL_@NAME@_H
#define SOFIE_MODEL_@NAME@_H

@SHARED@
#ifdef __cplusplus
extern "C" {
#endif

enum { @NAME@_INPUTS = @INPUTS@, @NAME@_OUTPUTS = @OUTPUTS@ };

/* The working memory of the model. One thread may use it at a time. All sessions share the weights. */
typedef struct @NAME@_session @NAME@_session;

/* A session that is ready to run, or NULL if none can be made. */
@NAME@_session *@NAME@_create(void);

/* Frees the session and its outputs. NULL is ignored. */
void @NAME@_destroy(@NAME@_session *session);

/* Runs the model on inputs in the order above, and fills in the outputs. Those point into the session and last until
 * its next run, and they may be inputs of that run. */
sofie_status @NAME@_run(@NAME@_session *session, const sofie_tensor *inputs, size_t input_count,
    sofie_tensor *outputs, size_t output_count);

/* Lets large steps use this many threads, up to the number of cores. */
sofie_status @NAME@_set_threads(@NAME@_session *session, size_t threads);

/* Why the last call that returned a status failed, or "". The text lasts until the next such call. */
const char *@NAME@_error(const @NAME@_session *session);

/* The port with this index, or NULL after the last. It lasts as long as the session. */
const sofie_port *@NAME@_input(const @NAME@_session *session, size_t index);
const sofie_port *@NAME@_output(const @NAME@_session *session, size_t index);
@STATE_FUNCTIONS@
#ifdef __cplusplus
}

namespace sofie {
namespace models {

/* Owns a session, and throws sofie::Error where the functions above return an error. */
class @NAME@ {
  public:
    @NAME@() : @NAME@(@NAME@_create()) {}

    /* Takes a sofie::View or a sofie_tensor for each input. The outputs last until the next run. */
    std::array<sofie_tensor, @NAME@_OUTPUTS> run(std::initializer_list<sofie_tensor> inputs) {
        std::array<sofie_tensor, @NAME@_OUTPUTS> outputs;
        throw_unless_ok(@NAME@_run(handle_.get(), inputs.begin(), inputs.size(), outputs.data(), outputs.size()));
        return outputs;
    }

    void set_threads(size_t threads) { throw_unless_ok(@NAME@_set_threads(handle_.get(), threads)); }
@STATE_METHODS@
  private:
    explicit @NAME@(@NAME@_session *session) : handle_(session, @NAME@_destroy) {
        if (!handle_) throw std::bad_alloc();
    }

    void throw_unless_ok(sofie_status status) const {
        if (status != SOFIE_OK) throw sofie::Error(status, @NAME@_error(handle_.get()));
    }

    std::unique_ptr<@NAME@_session, void (*)(@NAME@_session *)> handle_;
};

} // namespace models
} // namespace sofie
#endif
#endif
