/* Classifies two flowers with the model iris, and then shows what a refused input looks like. */
#include <stdio.h>

#include "iris.h"

int main(void) {
    const float flowers[2][4] = {{5.0f, 3.4f, 1.5f, 0.25f}, {6.6f, 3.0f, 5.6f, 2.05f}};
    size_t shape[] = {2, 4};

    iris_session *session = iris_create();
    sofie_tensor input = {SOFIE_F32, 2, shape, flowers}, output;
    if (iris_run(session, &input, 1, &output, 1) != SOFIE_OK) {
        fprintf(stderr, "%s\n", iris_error(session));
        return 1;
    }
    const float *species = output.data;
    for (size_t row = 0; row < output.shape[0]; row++)
        printf("%.2f %.2f %.2f\n", species[3 * row], species[3 * row + 1], species[3 * row + 2]);

    shape[1] = 3;
    if (iris_run(session, &input, 1, &output, 1) == SOFIE_ERROR_INPUT) puts(iris_error(session));
    iris_destroy(session);
    return 0;
}
