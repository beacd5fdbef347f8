/* libjpeg reports errors by longjmp, which must not cross Rust frames, so every call goes through
 * here. The TurboJPEG interface would do that too, but it cannot tell a warning from a later fatal
 * error, give rows as they are decoded, or take its large arrays from the caller. */

#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

enum status { OK, TRUNCATED, UNEXPECTED, DAMAGED, IRREGULAR };

/* Real files have about ten. Thousands make a small file take minutes. */
#define MAX_SCANS 500
#define ROWS_AT_ONCE 16
#if JPEG_LIB_VERSION >= 70
#define DCT_scaled_size DCT_h_scaled_size
#endif

struct request {
  const unsigned char *data;
  size_t len;
  unsigned char *arena;
  size_t arena_len;
  unsigned width, height, components, divisor, left, columns;
};

/* What another entropy decoder needs to know about the image's one scan. */
struct scan {
  size_t start; /* in the file */
  unsigned blocks, restart_interval, mcus_across;
  struct {
    unsigned component, is_one_pixel;
    const UINT8 *dc_counts, *dc_symbols, *ac_counts, *ac_symbols;
  } block[D_MAX_BLOCKS_IN_MCU];
};

/* Decodes an MCU into `count` blocks. False if libjpeg must take over. */
typedef _Bool (*next_mcu)(void *state, JBLOCKROW blocks, size_t count);

/* The start of a structure in jpegint.h, which is not installed. It is as old as libjpeg 6. */
struct jpeg_entropy_decoder {
  void (*start_pass)(j_decompress_ptr jpeg);
  boolean (*decode_mcu)(j_decompress_ptr jpeg, JBLOCKROW *blocks);
};

struct decoder {
  struct jpeg_decompress_struct jpeg; /* first, so that callbacks can cast back */
  struct jpeg_error_mgr errors;
  struct jpeg_progress_mgr progress;
  jmp_buf escape;
  enum status status;
  char message[JMSG_LENGTH_MAX];
  unsigned char *arena;
  size_t arena_len;
  next_mcu next_mcu;
  void *entropy;
};

#define GUARD(decoder) \
  if ((decoder)->status != OK || setjmp((decoder)->escape)) return (decoder)->status

static void fail(j_common_ptr jpeg, enum status status) {
  struct decoder *decoder = (struct decoder *)jpeg;
  decoder->status = status;
  longjmp(decoder->escape, 1);
}

static void on_error(j_common_ptr jpeg) {
  jpeg->err->format_message(jpeg, ((struct decoder *)jpeg)->message);
  fail(jpeg, DAMAGED);
}

/* As in Pillow, a warning is no error, unless it is that the data has run out. */
static void on_message(j_common_ptr jpeg, int level) {
  if (level < 0 && jpeg->err->msg_code == JWRN_JPEG_EOF) fail(jpeg, TRUNCATED);
}

static void on_progress(j_common_ptr jpeg) {
  struct decoder *decoder = (struct decoder *)jpeg;
  if (decoder->jpeg.input_scan_number > MAX_SCANS) {
    snprintf(decoder->message, sizeof decoder->message, "it has over %d scans", MAX_SCANS);
    fail(jpeg, DAMAGED);
  }
}

/* The coefficients of a progressive image are its one large allocation. They come from the
 * caller's arena, so the budget has counted them and the kernel gets them back. */
struct jvirt_barray_control {
  size_t len;
  JBLOCKROW rows[];
};

static void *take(j_common_ptr jpeg, size_t bytes) {
  struct decoder *decoder = (struct decoder *)jpeg;
  size_t padding = -(uintptr_t)decoder->arena % 32; /* the SIMD code needs aligned blocks */
  if (padding + bytes > decoder->arena_len) fail(jpeg, UNEXPECTED);
  void *start = decoder->arena + padding;
  decoder->arena += padding + bytes;
  decoder->arena_len -= padding + bytes;
  return memset(start, 0, bytes);
}

static jvirt_barray_ptr request_blocks(j_common_ptr jpeg, int pool, boolean zeroed,
                                       JDIMENSION across, JDIMENSION down, JDIMENSION at_once) {
  (void)pool, (void)zeroed, (void)at_once;
  jvirt_barray_ptr array = take(jpeg, sizeof *array + down * sizeof(JBLOCKROW));
  JBLOCKROW blocks = take(jpeg, (size_t)across * down * sizeof(JBLOCK));
  array->len = down;
  for (size_t row = 0; row < down; row++) array->rows[row] = blocks + row * across;
  return array;
}

static JBLOCKARRAY access_blocks(j_common_ptr jpeg, jvirt_barray_ptr array, JDIMENSION first,
                                 JDIMENSION count, boolean writable) {
  (void)writable;
  if ((size_t)first + count > array->len) ERREXIT(jpeg, JERR_BAD_VIRTUAL_ACCESS);
  return array->rows + first;
}

struct decoder *forkless_jpeg_new(void) { return calloc(1, sizeof(struct decoder)); }

int forkless_jpeg_start(struct decoder *decoder, const struct request *request) {
  j_decompress_ptr jpeg = &decoder->jpeg;
  jpeg->err = jpeg_std_error(&decoder->errors);
  decoder->errors.error_exit = on_error;
  decoder->errors.emit_message = on_message;
  decoder->progress.progress_monitor = on_progress;
  decoder->arena = request->arena;
  decoder->arena_len = request->arena_len;
  GUARD(decoder);

  jpeg_create_decompress(jpeg);
  jpeg->progress = &decoder->progress;
  jpeg->mem->request_virt_barray = request_blocks;
  jpeg->mem->access_virt_barray = access_blocks;
  jpeg_mem_src(jpeg, request->data, request->len);
  jpeg_read_header(jpeg, TRUE);
  if (jpeg->image_width != request->width || jpeg->image_height != request->height ||
      jpeg->data_precision != 8)
    return decoder->status = UNEXPECTED;

  jpeg->scale_num = 1;
  jpeg->scale_denom = request->divisor;
  jpeg_start_decompress(jpeg);
  JDIMENSION left = request->left, columns = request->columns;
  if (columns != jpeg->output_width) jpeg_crop_scanline(jpeg, &left, &columns);
  if (left != request->left || jpeg->output_width != request->columns ||
      (unsigned)jpeg->output_components != request->components)
    return decoder->status = UNEXPECTED;
  return OK;
}

/* False unless the image is one scan of Huffman-coded blocks. libjpeg has checked the tables. */
_Bool forkless_jpeg_scan(struct decoder *decoder, const unsigned char *data, struct scan *scan) {
  j_decompress_ptr jpeg = &decoder->jpeg;
  if (jpeg->progressive_mode || jpeg->arith_code || jpeg->comps_in_scan != jpeg->num_components ||
      jpeg->input_scan_number != 1 || jpeg->input_iMCU_row != 0 || jpeg->Ss != 0)
    return 0;
  scan->start = jpeg->src->next_input_byte - data;
  scan->blocks = jpeg->blocks_in_MCU;
  scan->restart_interval = jpeg->restart_interval;
  scan->mcus_across = jpeg->MCUs_per_row;
  for (int at = 0; at < jpeg->blocks_in_MCU; at++) {
    const jpeg_component_info *component = jpeg->cur_comp_info[jpeg->MCU_membership[at]];
    const JHUFF_TBL *dc = jpeg->dc_huff_tbl_ptrs[component->dc_tbl_no];
    const JHUFF_TBL *ac = jpeg->ac_huff_tbl_ptrs[component->ac_tbl_no];
    scan->block[at].component = jpeg->MCU_membership[at];
    scan->block[at].is_one_pixel = component->DCT_scaled_size == 1;
    scan->block[at].dc_counts = dc->bits + 1;
    scan->block[at].dc_symbols = dc->huffval;
    scan->block[at].ac_counts = ac->bits + 1;
    scan->block[at].ac_symbols = ac->huffval;
  }
  return 1;
}

/* In a single scan, libjpeg keeps an MCU's blocks next to each other. */
static boolean decode_mcu(j_decompress_ptr jpeg, JBLOCKROW *blocks) {
  struct decoder *decoder = (struct decoder *)jpeg;
  if (!decoder->next_mcu(decoder->entropy, blocks ? blocks[0] : NULL, jpeg->blocks_in_MCU))
    fail((j_common_ptr)jpeg, IRREGULAR);
  return TRUE;
}

void forkless_jpeg_use(struct decoder *decoder, next_mcu next, void *entropy) {
  decoder->next_mcu = next;
  decoder->entropy = entropy;
  decoder->jpeg.entropy->decode_mcu = decode_mcu;
}

int forkless_jpeg_skip(struct decoder *decoder, unsigned rows) {
  GUARD(decoder);
  if (jpeg_skip_scanlines(&decoder->jpeg, rows) != rows) decoder->status = UNEXPECTED;
  return decoder->status;
}

static enum status read_rows(j_decompress_ptr jpeg, unsigned char *output, size_t stride,
                             unsigned rows) {
  JSAMPROW starts[ROWS_AT_ONCE];
  while (rows > 0) {
    unsigned asked = rows < ROWS_AT_ONCE ? rows : ROWS_AT_ONCE;
    for (unsigned row = 0; row < asked; row++) starts[row] = output + row * stride;
    unsigned read = jpeg_read_scanlines(jpeg, starts, asked);
    if (read == 0) return TRUNCATED;
    output += read * stride;
    rows -= read;
  }
  return OK;
}

int forkless_jpeg_read(struct decoder *decoder, unsigned char *output, size_t stride,
                       unsigned rows) {
  GUARD(decoder);
  return decoder->status = read_rows(&decoder->jpeg, output, stride, rows);
}

/* `unread` is how much of the file another entropy decoder has left, or SIZE_MAX. */
int forkless_jpeg_finish(struct decoder *decoder, size_t unread) {
  struct jpeg_source_mgr *source = decoder->jpeg.src;
  if (unread < source->bytes_in_buffer) {
    source->next_input_byte += source->bytes_in_buffer - unread;
    source->bytes_in_buffer = unread;
  }
  GUARD(decoder);
  jpeg_finish_decompress(&decoder->jpeg);
  return OK;
}

const char *forkless_jpeg_message(struct decoder *decoder) { return decoder->message; }

void forkless_jpeg_free(struct decoder *decoder) {
  jpeg_destroy_decompress(&decoder->jpeg);
  free(decoder);
}
