/* What the headers of all models share. */
#ifndef SOFIE_SHARED_1
#define SOFIE_SHARED_1

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* After any status the session stays usable. */
typedef enum sofie_status {
    SOFIE_OK = 0,
    SOFIE_ERROR_INPUT = 1,   /* an argument has the wrong type, rank, size or count */
    SOFIE_ERROR_NODE = 2,    /* a node met values that it cannot take, such as an index out of range */
    SOFIE_ERROR_MEMORY = 3,  /* a tensor is larger than the memory to be had */
    SOFIE_ERROR_SETUP = 4,   /* the session cannot be set up as asked */
    SOFIE_ERROR_INTERNAL = 5 /* a fault of sofie's own */
} sofie_status;

/* Element types have their numbers in ONNX. Those under 8 bits take a byte each. */
enum {
    SOFIE_SEQUENCE = -1, /* one axis, whose elements are sofie_tensor */
    SOFIE_ABSENT = 0,    /* an optional that holds nothing */
@TYPES@
};

/* An element of type SOFIE_STRING: UTF-8, with no terminator. */
typedef struct sofie_string {
    const char *bytes;
    size_t length;
} sofie_string;

/* Borrowed elements in row-major order, aligned for their type. */
typedef struct sofie_tensor {
    int32_t type;
    size_t rank;
    const size_t *shape;
    const void *data;
} sofie_tensor;

/* An input or output of a model. */
typedef struct sofie_port {
    const char *name;
    int32_t type;
    size_t rank;
    const ptrdiff_t *shape; /* -1 for a size that is settled at run time */
    bool is_sequence;
    bool is_optional;
} sofie_port;

#ifdef __cplusplus
#include <array>
#include <initializer_list>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <type_traits>

namespace sofie {

struct Error : std::runtime_error {
    Error(sofie_status cause, const std::string &message) : std::runtime_error(message), status(cause) {}
    sofie_status status;
};

/* The element type that stands for T. */
template <class T> constexpr int32_t type_of() {
    static_assert((std::is_arithmetic<T>::value && sizeof(T) <= 8) || std::is_same<T, sofie_string>::value,
                  "tensors do not hold this type");
    if (std::is_same<T, sofie_string>::value) return SOFIE_STRING;
    if (std::is_same<T, bool>::value) return SOFIE_BOOL;
    if (std::is_floating_point<T>::value) return sizeof(T) == 4 ? SOFIE_F32 : SOFIE_F64;
    constexpr bool sign = std::is_signed<T>::value;
    if (sizeof(T) == 1) return sign ? SOFIE_I8 : SOFIE_U8;
    if (sizeof(T) == 2) return sign ? SOFIE_I16 : SOFIE_U16;
    if (sizeof(T) == 4) return sign ? SOFIE_I32 : SOFIE_U32;
    return sign ? SOFIE_I64 : SOFIE_U64;
}

/* The number of elements. */
inline size_t size(const sofie_tensor &tensor) {
    size_t count = tensor.type != SOFIE_ABSENT;
    for (size_t axis = 0; axis < tensor.rank; axis++) count *= tensor.shape[axis];
    return count;
}

/* The elements. Throws if they are not of type T. */
template <class T> const T *data(const sofie_tensor &tensor) {
    if (tensor.type != type_of<T>()) throw Error(SOFIE_ERROR_INPUT, "the tensor has another element type");
    return static_cast<const T *>(tensor.data);
}

/* A view of a std::vector, std::array, RVec or the like, which must outlive it. It keeps a copy of the shape. */
class View {
  public:
    template <class Container>
    View(const Container &elements, std::initializer_list<size_t> shape)
        : type_(type_of<std::decay_t<decltype(*elements.data())>>()), rank_(shape.size()), data_(elements.data()) {
        if (rank_ > shape_.size()) throw Error(SOFIE_ERROR_INPUT, "a tensor has at most 32 axes");
        for (size_t axis = 0; axis < rank_; axis++) shape_[axis] = shape.begin()[axis];
        if (size(*this) != static_cast<size_t>(elements.size()))
            throw Error(SOFIE_ERROR_INPUT, "the shape has " + std::to_string(size(*this)) +
                                               " elements, but the data has " + std::to_string(elements.size()));
    }

    operator sofie_tensor() const { return {type_, rank_, shape_.data(), data_}; }

  private:
    int32_t type_;
    size_t rank_;
    const void *data_;
    std::array<size_t, 32> shape_;
};

} // namespace sofie
#endif
#endif
