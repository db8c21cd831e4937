# The extension with the fuzzer in it. test/fuzz/run calls this from the top of the source tree.
OUT = build/fuzz/objects
CC = clang
CFLAGS = $(CPPFLAGS) -Isrc -g -w -fPIC -fno-strict-aliasing

# To instrument the rest would only make the build slower.
DECODERS = src/aggregate/% src/base/% src/state/% src/time/% src/merge/change%.c \
	src/catalog/basis.c src/catalog/plan.c \
	src/merge/fold.c src/merge/join.c src/storage/packed_rows.c src/trigger/delivered.c
SANITIZE = -O1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all

# Without -Bsymbolic-functions, coverage would go to the sanitizer's stubs and not to libFuzzer.
$(OUT)/watermark.so: $(patsubst %.c,$(OUT)/%.o,$(wildcard src/*.c src/*/*.c test/fuzz/*.c))
	$(CC) -shared -Wl,-Bsymbolic-functions -o $@ $^ $(LIBFUZZER) -l:libstdc++.so.6 -lm

$(OUT)/%.o: %.c $(wildcard src/*.h src/*/*.h test/fuzz/*.h)
	mkdir -p $(@D)
	$(CC) $(CFLAGS) $(if $(filter $(DECODERS),$<),$(SANITIZE)) -c -o $@ $<
