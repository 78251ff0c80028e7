(* Asks for major slices until a finaliser has slept inside one. *)

let slept : bool ref = ref false

let sleep (_ : int ref) : unit =
  let start = Sys.time () in
  while Sys.time () -. start < 0.3 do () done;
  slept := true

let () =
  Rounds.serve (fun () ->
      slept := false;
      Gc.finalise sleep (ref (Random.bits ()));
      Gc.minor ();
      while not !slept do ignore (Gc.major_slice 100_000) done)
