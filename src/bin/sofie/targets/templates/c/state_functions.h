
/* The state with this index, or NULL after the last. A run that fails leaves all states as they were. */
const sofie_port *@NAME@_state(const @NAME@_session *session, size_t index);

/* Forgets all earlier runs. */
sofie_status @NAME@_reset(@NAME@_session *session);

/* Another session that has the same state, or NULL if none can be made. Destroy it like any other. */
@NAME@_session *@NAME@_clone(@NAME@_session *session);

/* Fills in a copy of a state, which lasts until the next call of this function. */
sofie_status @NAME@_get_state(@NAME@_session *session, size_t index, sofie_tensor *value);
sofie_status @NAME@_set_state(@NAME@_session *session, size_t index, const sofie_tensor *value);

/* Cuts each state that grows, such as a key-value cache, back to its first steps. */
sofie_status @NAME@_truncate(@NAME@_session *session, size_t length);

/* Sets memory aside, so that no run allocates for a cache of this length, or for a stream's block of this length.
 * The outputs of the last run end here. */
sofie_status @NAME@_reserve(@NAME@_session *session, size_t length);

/* Ends a stream, and fills in the frames that were still missing. The next run starts a new one. */
sofie_status @NAME@_finish(@NAME@_session *session, sofie_tensor *outputs, size_t output_count);
