(* Three quarters of the garbage is [many]'s, and the rest [few]'s. Some of it survives for a while. *)

let kept : int list array = Array.make 4096 []

let[@inline always] cell (index : int) (rest : int list) : int list = index :: rest

let[@inline never] many (slot : int) : unit =
  let list = ref [] in
  for index = 1 to 311 do list := cell index !list done;
  if slot mod 3 = 0 then kept.(slot land 4095) <- !list else ignore (Sys.opaque_identity !list)

let[@inline never] few (_ : int) : unit =
  for index = 1 to 103 do ignore (Sys.opaque_identity (index, index)) done

let[@inline never] churn (items : int) : unit =
  for item = 1 to items do many item; few item done

let[@inline never] tidy () : unit =
  Gc.finalise (fun _ -> raise Exit) (ref (Random.bits ()));
  (try Gc.full_major () with Exit -> ());
  Gc.compact ();
  ignore (Sys.opaque_identity ())

let () = Rounds.serve (fun () -> churn (int_of_string Sys.argv.(1)); tidy ())
