libcmocka-dev
libcmocka0
libxxhash-dev
