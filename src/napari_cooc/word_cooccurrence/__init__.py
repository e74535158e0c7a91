"""Object discovery by co-occurrence (Stepleton and Lee, 2005). `napari_cooc.cooccurrence` is a public function."""
