
    void reset() { throw_unless_ok(@NAME@_reset(handle_.get())); }
    void truncate(size_t length) { throw_unless_ok(@NAME@_truncate(handle_.get(), length)); }
    void reserve(size_t length) { throw_unless_ok(@NAME@_reserve(handle_.get(), length)); }
    void set_state(size_t index, sofie_tensor value) { throw_unless_ok(@NAME@_set_state(handle_.get(), index, &value)); }
    @NAME@ clone() { return @NAME@(@NAME@_clone(handle_.get())); }

    sofie_tensor get_state(size_t index) {
        sofie_tensor value;
        throw_unless_ok(@NAME@_get_state(handle_.get(), index, &value));
        return value;
    }

    std::array<sofie_tensor, @NAME@_OUTPUTS> finish() {
        std::array<sofie_tensor, @NAME@_OUTPUTS> outputs;
        throw_unless_ok(@NAME@_finish(handle_.get(), outputs.data(), outputs.size()));
        return outputs;
    }
